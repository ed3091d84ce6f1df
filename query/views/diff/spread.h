/* How an amount varies between the runs of a command. */
#pragma once

#include <stdint.h>

/* No amount is negative. A run in which it was 0 need not be added. */
struct spread {
        double sum;
        double squares;
        double least; /* these three are of the runs that were added */
        double greatest;
        uint32_t count;
};

void spread_add(struct spread *spread, double amount);

/* The least amount of all the runs. */
static inline double spread_least(const struct spread *spread, uint32_t runs)
{
        return spread->count < runs ? 0 : spread->least;
}

/* The standard deviation, or NAN for fewer than two runs. */
double spread_deviation(const struct spread *spread, uint32_t runs);

/* The chance that the means of two sets of runs of one program differ by this much, by Student's
 * t-test. There are at least three runs in all. */
double spread_p_value(const struct spread spreads[2], const uint32_t runs[2], double difference);

/* The chance that every run of one set exceeds every run of the other, if all are of one program.
 * It holds however the runs are distributed. */
double spread_chance_of_separation(const uint32_t runs[2]);
