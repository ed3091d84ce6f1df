/* Whether a diff passes as a check against regressions. */
#pragma once

#include "query/views/diff.h"

struct diff_gate {
        enum {
                DIFF_GATE_PASSED,
                DIFF_GATE_NO_SAMPLES, /* a recording that went wrong must not pass for a fast one */
                DIFF_GATE_REGRESSED,
        } verdict;

        double allowed_percent;
        enum side empty_side;       /* for DIFF_GATE_NO_SAMPLES */
        const struct diff_row *row; /* for DIFF_GATE_REGRESSED: the total, or the row that grew */
        double growth_percent;      /* of that row, as a share of the earlier total */

        /* For DIFF_GATE_PASSED: reasons not to trust it. */
        bool is_too_fine;      /* for the diff's resolution */
        bool misses_wall_time; /* which grew by more than is allowed, but was not what it judged */
};

struct diff_gate diff_gate_judge(const struct diff *diff, double allowed_percent);
