/* The self cost of two profiles, side by side. Nothing depends on addresses or on ids, so the
 * programs may have been rebuilt, moved or renamed in between. */
#pragma once

#include "query/profile/stack_costs.h"
#include "query/views/comparison.h"

struct diff_row {
        const char *function;
        const char *module; /* as it is called afterwards, if it is there */
        const char *language;
        const struct location_row *locations[SIDE_COUNT]; /* NULL on a side where it has no cost */
        const char *source;                               /* by line, where it is known */
        bool is_inlined;

        struct cost costs[SIDE_COUNT];
        double amounts[SIDE_COUNT];
        bool is_significant; /* beyond sampling noise, and at least 1% of the larger total */
};

struct path_diff;

struct diff {
        const struct profile *profiles[SIDE_COUNT];
        enum dimension by; /* BY_FUNCTION or BY_LINE */
        bool is_normalized;
        bool is_of_ranges; /* of time: the earlier is scaled to the length of the later */

        /* diff_build() fills in the rest, which starts zeroed. */
        struct comparison comparison;
        /* The significant rows first, and then by the size of the change. */
        VECTOR(struct diff_row) rows;
        size_t significant_count;
        struct diff_row total;  /* has no names */
        string_vector notes;    /* on what could not be matched exactly */
        struct path_diff *path; /* NULL unless both were recorded with --threads */
        struct arena arena;
};

int diff_build(struct diff *diff, struct error *err);
void diff_free(struct diff *diff);

static inline double diff_change(const struct diff_row *row)
{
        return row->amounts[AFTER] - row->amounts[BEFORE];
}

/* The total, or else a row, that has grown significantly and by more than `percent` of the earlier
 * total. Returns NULL if there is none. */
const struct diff_row *diff_find_regression(const struct diff *diff, double percent);
