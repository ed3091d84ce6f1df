/* What some part of a profile cost. */
#pragma once

#include <math.h>

#include "lib/base/cleanup.h"

enum ratio_term {
        NUMERATOR,
        DENOMINATOR,
        TERM_COUNT
};

/* One measure for each unit of another. Every view shows it, with its two terms, beside the measure
 * that was asked for, as far as the session has them. */
struct ratio {
        const char *name; /* in JSON */
        const char *title;
        struct {
                const char *event; /* also its name in JSON */
                const char *title; /* short, for a column */
        } terms[TERM_COUNT];

        /* It is left out where the two numbers of samples leave a larger relative error. */
        double largest_error;
};

/* Cycles per instruction. schema/views.sql repeats its limit, for readers that are not hotline. */
extern const struct ratio cpi_ratio;

struct sample_sum {
        uint64_t samples;
        uint64_t weight;
};

struct cost {
        uint64_t samples; /* of the profile's measure */
        uint64_t weight;  /* their summed weights, from which every share comes */
        double variance;  /* of that sum by sampling, for a measure of memory */
        struct sample_sum terms[TERM_COUNT];
};

static inline void cost_add(struct cost *sum, const struct cost *part)
{
        sum->samples += part->samples;
        sum->weight += part->weight;
        sum->variance += part->variance;
        for (enum ratio_term term = 0; term < TERM_COUNT; term++) {
                sum->terms[term].samples += part->terms[term].samples;
                sum->terms[term].weight += part->terms[term].weight;
        }
}

static inline bool cost_is_zero(const struct cost *cost)
{
        return !cost->samples && !cost->terms[NUMERATOR].samples &&
               !cost->terms[DENOMINATOR].samples;
}

/* The standard error of its weight. */
static inline double cost_error(const struct cost *cost)
{
        return sqrt(cost->variance);
}

/* NAN where it is left out. */
double cost_ratio(const struct cost *cost, const struct ratio *ratio);
