/* How an amount varies between the runs of a command. */
#pragma once

#include <stdint.h>

/* A run in which the amount was 0 need not be added. */
struct spread {
        double sum;
        double squares;
};

static inline void spread_add(struct spread *spread, double amount)
{
        spread->sum += amount;
        spread->squares += amount * amount;
}

/* The standard deviation, or NAN for fewer than two runs. */
double spread_deviation(const struct spread *spread, uint32_t runs);

/* The chance that the means of two sets of runs of one program differ by this much, by Student's
 * t-test. There are at least three runs in all. */
double spread_p_value(const struct spread spreads[2], const uint32_t runs[2], double difference);
