#include "query/views/diff_gate.h"

struct diff_gate diff_gate_judge(const struct diff *diff, double allowed_percent)
{
        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                if (diff->total.costs[side].samples == 0)
                        return (struct diff_gate){ .verdict = DIFF_GATE_NO_SAMPLES,
                                                   .empty_side = side };

        const struct diff_row *row = diff_find_regression(diff, allowed_percent);
        if (!row)
                return (struct diff_gate){ .verdict = DIFF_GATE_PASSED };

        return (struct diff_gate){
                .verdict = DIFF_GATE_REGRESSED,
                .row = row,
                .growth_percent = 100 * diff_change(row) / diff->total.amounts[BEFORE],
        };
}
