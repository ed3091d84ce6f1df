/* The self cost of two profiles, side by side. Nothing depends on addresses or on ids, so the
 * programs may have been rebuilt, moved or renamed in between. */
#pragma once

#include "query/profile/stack_costs.h"
#include "query/views/diff/comparison.h"
#include "query/views/diff/spread.h"

struct diff_row {
        const char *function; /* NULL by module and by system call */
        const char *module;   /* as it is called afterwards, if it is there */
        const char *language;
        const char *system_call; /* by that, a row has no other name and no locations */
        const struct location_row *locations[SIDE_COUNT]; /* NULL on a side where it has no cost */
        const char *source;                               /* by line, where it is known */
        bool is_inlined;

        struct cost costs[SIDE_COUNT];     /* of all runs */
        double amounts[SIDE_COUNT];        /* of a mean run */
        struct spread spreads[SIDE_COUNT]; /* of those amounts, if there are several runs */
        bool is_measured;    /* the amounts come from counters or a clock, and not from samples */
        bool is_significant; /* beyond noise, and at least 1% of the larger total */
};

struct path_diff;

struct diff {
        const struct profile *profiles[SIDE_COUNT];
        enum dimension by; /* BY_FUNCTION, BY_LINE, BY_MODULE or BY_SYSCALL */
        bool is_normalized;
        bool is_of_ranges;    /* of time: the earlier is scaled to the length of the later */
        bool is_of_wall_time; /* the total is that of `wall`, which is known, and there are no rows
                               */

        /* diff_build() fills in the rest, which starts zeroed. */
        struct comparison comparison;
        /* The significant rows first, and then by the size of the change. */
        VECTOR(struct diff_row) rows;
        size_t significant_count;
        struct diff_row total; /* has no names */
        struct diff_row wall;  /* has only amounts, in seconds, and only if it is measured */

        /* The smallest change that could be told from noise, as a percentage of the earlier total:
         * in the total, and in the row that was largest. Shares have no total that could change, so
         * for them both are the latter. NAN if there is nothing before. */
        double resolution_pct;
        double row_resolution_pct;

        /* The first run that failed or was cut short, as a sentence, or NULL. A failure is new
         * unless the earlier runs ended the same way, or their session is too old to say. */
        const char *failed_runs[SIDE_COUNT];
        bool has_new_failure;

        string_vector notes;    /* on what could not be matched exactly */
        struct path_diff *path; /* NULL unless both were recorded once, with --threads */
        struct arena arena;
};

int diff_build(struct diff *diff, struct error *err);
void diff_free(struct diff *diff);

static inline double diff_change(const struct diff_row *row)
{
        return row->amounts[AFTER] - row->amounts[BEFORE];
}

static inline double diff_change_percent(const struct diff_row *row)
{
        return row->amounts[BEFORE] > 0 ? 100 * diff_change(row) / row->amounts[BEFORE] : NAN;
}

/* NULL for a total. */
static inline const char *diff_row_name(const struct diff_row *row)
{
        return row->function ?: row->module ?: row->system_call;
}

/* Whether changes are judged by the spread between runs. */
static inline bool diff_has_runs(const struct diff *diff)
{
        return diff->comparison.runs[BEFORE] + diff->comparison.runs[AFTER] > 2;
}
