/* What some part of a profile cost. */
#pragma once

#include <math.h>

#include "lib/base/cleanup.h"

struct cost {
        uint64_t samples; /* of the profile's event */
        uint64_t weight;  /* their summed periods, from which every share comes */
        uint64_t cycles;
        uint64_t cycle_samples;
        uint64_t instructions;
        uint64_t instruction_samples;
};

static inline void cost_add(struct cost *sum, const struct cost *part)
{
        sum->samples += part->samples;
        sum->weight += part->weight;
        sum->cycles += part->cycles;
        sum->cycle_samples += part->cycle_samples;
        sum->instructions += part->instructions;
        sum->instruction_samples += part->instruction_samples;
}

static inline bool cost_is_zero(const struct cost *cost)
{
        return !cost->samples && !cost->cycle_samples && !cost->instruction_samples;
}

/* Cycles per instruction, or NAN where the two counts of samples leave an error above 20%. */
static inline double cost_cpi(const struct cost *cost)
{
        const double largest_variance = 0.04;

        if (!cost->cycle_samples || !cost->instruction_samples || !cost->instructions ||
            1.0 / (double)cost->cycle_samples + 1.0 / (double)cost->instruction_samples >
                    largest_variance)
                return NAN;
        return (double)cost->cycles / (double)cost->instructions;
}
