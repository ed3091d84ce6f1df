/* The rows that a merge takes from one file, all as of one moment. Loading one touches nothing
 * else, so several can load at once. */
#pragma once

#include "query/session/merge/merge_plan.h"

struct loaded_file {
        /* It has the rows of session_load_rows(), and no reader. */
        struct session *session;
        struct time_range span;
        bool is_whole; /* the range cuts nothing off */
        bool has_counts;
        bool has_probes;

        /* Those in the range, with times from the start of the merge. Those of a level are
         * changes (merged_levels.h). */
        VECTOR(struct sample_row) samples;
        bool is_summed; /* `samples` are from stack_sums, and so have no times or CPUs */
        VECTOR(struct time_sum_row) time_sums; /* only if `is_summed` */

        VECTOR(struct source_line_row) source_lines;
        VECTOR(struct code_row) code;
};

/* How finely a merge tells times apart. */
struct time_grain {
        uint64_t step_ns;              /* 0 keeps each time as it is */
        uint64_t phase_ns;             /* how far into a step the merge starts */
        const uint64_t *boundaries_ns; /* two, as in the selection */
};

/* Rounds down to the start of a step, but not across a boundary. */
static inline uint64_t time_grain_round(const struct time_grain *grain, uint64_t time_ns)
{
        uint64_t rounded_ns = time_ns;

        if (grain->step_ns)
                rounded_ns -= MIN(time_ns, (time_ns + grain->phase_ns) % grain->step_ns);

        for (size_t i = 0; i < 2; i++)
                if (time_ns >= grain->boundaries_ns[i])
                        rounded_ns = MAX(rounded_ns, grain->boundaries_ns[i]);
        return rounded_ns;
}

/* `loaded` starts zeroed. -ENOENT if the file has gone. */
int loaded_file_read(struct loaded_file *loaded, const struct merge_plan *plan,
                     const struct planned_file *file, const struct time_grain *grain,
                     struct error *err);
void loaded_file_free(struct loaded_file *loaded);
