/* Whether a diff passes as a check against regressions. */
#pragma once

#include "query/views/diff/significance.h"

struct diff_gate {
        enum {
                DIFF_GATE_PASSED,
                DIFF_GATE_REGRESSED,

                /* A recording that went wrong must not pass for a fast one. */
                DIFF_GATE_NO_SAMPLES,
                DIFF_GATE_RUN_FAILED,
        } verdict;

        double allowed_percent;
        enum side empty_side; /* for DIFF_GATE_NO_SAMPLES */

        /* For DIFF_GATE_REGRESSED: the total, the wall time or a row that has grown significantly,
         * and by how much of the earlier total or wall time. NAN if that was 0. */
        const struct diff_row *row;
        double growth_percent;

        /* For DIFF_GATE_PASSED: reasons not to trust it. */
        bool is_too_fine; /* for this resolution, the coarsest of what was judged */
        double resolution_pct;
        enum resolution_limit limit;
        bool misses_wall_time; /* which grew by more than is allowed, but was not what it judged */
        bool has_lost_memory;  /* allocations or frees, on either side */

        /* The reason for DIFF_GATE_RUN_FAILED, or another not to trust a pass. It may be NULL. */
        const char *failed_run;
};

struct diff_gate diff_gate_judge(const struct diff *diff, double allowed_percent);
