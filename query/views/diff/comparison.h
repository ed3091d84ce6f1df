/* What `diff` and the differential flame graph share: the unit in which two profiles are compared,
 * and the test of whether a change is more than noise. */
#pragma once

#include "query/profile/profile.h"

enum side {
        BEFORE,
        AFTER,
        SIDE_COUNT
};

struct comparison {
        const struct profile *profiles[SIDE_COUNT];
        bool is_of_shares;         /* amounts are percentages of each side's whole profile */
        enum amount_unit unit;     /* of the amounts otherwise */
        double before_scale;       /* multiplies the earlier amounts, unless they are shares */
        uint32_t runs[SIDE_COUNT]; /* divide the amounts, unless they are shares */
};

/* Fails if the two measures have no unit in common, unless shares are asked for. The scale is 1,
 * and so are the runs. */
int comparison_begin(struct comparison *comparison, const struct profile *before,
                     const struct profile *after, bool is_of_shares, struct error *err);

double comparison_amount(const struct comparison *comparison, enum side side,
                         const struct cost *cost);
struct number_text comparison_format(const struct comparison *comparison, double amount);

/* Of the profile's total, or of any one part of it. */
enum noise comparison_noise(const struct profile *profile, bool is_total);

/* One thing on both sides. */
struct compared_cost {
        double amounts[SIDE_COUNT];
        const struct cost *costs[SIDE_COUNT];
        bool is_total; /* of all code, and not of one function */
};

/* The chance that sampling alone would make the two differ this much. */
double comparison_p_value(const struct comparison *comparison, const struct compared_cost *change);
