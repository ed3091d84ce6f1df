#include "query/views/diff/spread.h"

#include <assert.h>
#include <math.h>

void spread_add(struct spread *spread, double amount)
{
        spread->sum += amount;
        spread->squares += amount * amount;
        spread->least = spread->count ? fmin(spread->least, amount) : amount;
        spread->greatest = fmax(spread->greatest, amount);
        spread->count++;
}

static double squared_errors(const struct spread *spread, uint32_t runs)
{
        return fmax(spread->squares - spread->sum * spread->sum / runs, 0);
}

double spread_deviation(const struct spread *spread, uint32_t runs)
{
        return runs > 1 ? sqrt(squared_errors(spread, runs) / (runs - 1)) : NAN;
}

/* The weight of both tails of Student's distribution. For whole degrees of freedom, that is a
 * finite series in the powers of a cosine. */
static double student_tails(double t, uint32_t freedom)
{
        double angle = atan(t / sqrt(freedom)), cosine = cos(angle), series = 0;
        double term = freedom % 2 ? cosine : 1;

        for (uint32_t power = freedom % 2; power + 2 <= freedom; power += 2) {
                series += term;
                term *= cosine * cosine * (power + 1) / (power + 2);
        }
        return 1 - (freedom % 2 ? (angle + sin(angle) * series) * M_2_PI : sin(angle) * series);
}

double spread_p_value(const struct spread spreads[2], const uint32_t runs[2], double difference)
{
        assert(runs[0] > 0 && runs[1] > 0 && runs[0] + runs[1] > 2);

        uint32_t freedom = runs[0] + runs[1] - 2;
        double variance =
                (squared_errors(&spreads[0], runs[0]) + squared_errors(&spreads[1], runs[1])) /
                freedom;
        double error = sqrt(variance / runs[0] + variance / runs[1]);

        if (error == 0)
                return difference == 0;
        return student_tails(fabs(difference) / error, freedom);
}

/* Two of all the ways to deal the runs out to the sets. */
double spread_chance_of_separation(const uint32_t runs[2])
{
        double chance = 2;

        for (uint32_t i = 1; i <= runs[0]; i++)
                chance *= (double)i / (runs[1] + i);
        return chance;
}
