#include "query/views/diff_gate.h"

struct diff_gate diff_gate_judge(const struct diff *diff, double allowed_percent)
{
        struct diff_gate gate = { .allowed_percent = allowed_percent };

        for (enum side side = BEFORE; side < SIDE_COUNT && !diff->is_of_wall_time; side++)
                if (diff->total.costs[side].samples == 0) {
                        gate.verdict = DIFF_GATE_NO_SAMPLES;
                        gate.empty_side = side;
                        return gate;
                }

        gate.row = diff_find_regression(diff, allowed_percent);
        if (gate.row) {
                gate.verdict = DIFF_GATE_REGRESSED;
                gate.growth_percent = 100 * diff_change(gate.row) / diff->total.amounts[BEFORE];
                return gate;
        }

        /* A gate of 0 asks only for whatever can be told from noise. */
        gate.is_too_fine = allowed_percent > 0 && diff->resolution_pct > allowed_percent + 0.05;
        gate.misses_wall_time = diff->wall.is_significant &&
                                diff_change_percent(&diff->wall) > allowed_percent &&
                                diff->profiles[AFTER]->measure.source != SOURCE_LIFETIMES;
        return gate;
}
