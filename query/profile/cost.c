#include "query/profile/cost.h"

const struct ratio cpi_ratio = {
        .name = "cpi",
        .title = "CPI",
        .terms = { [NUMERATOR] = { .event = "cycles", .title = "cycles" },
                   [DENOMINATOR] = { .event = "instructions", .title = "instr" } },
        .largest_error = 0.2,
};

double cost_ratio(const struct cost *cost, const struct ratio *ratio)
{
        const struct sample_sum *above = &cost->terms[NUMERATOR],
                                *below = &cost->terms[DENOMINATOR];
        if (!above->samples || !below->samples || !below->weight)
                return NAN;

        double error = sqrt(1.0 / (double)above->samples + 1.0 / (double)below->samples);
        return error <= ratio->largest_error ? (double)above->weight / (double)below->weight : NAN;
}
