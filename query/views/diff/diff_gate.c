#include "query/views/diff/diff_gate.h"

static bool has_grown(const struct diff *diff, const struct diff_row *row,
                      const struct diff_row *whole, double percent)
{
        return row->is_significant &&
               row_sure_change(diff, row) > percent / 100 * whole->amounts[BEFORE];
}

/* Threads that take turns have the same summed time as threads that run at once, so wall time is
 * judged as it elapsed too. That has no part that a filter could choose, and no shares. */
static bool judges_elapsed_time(const struct diff *diff)
{
        const struct profile *profile = diff->profiles[AFTER];
        struct filter whenever = *profile->filter;

        whenever.until_ns = 0;
        return profile->measure.source == SOURCE_LIFETIMES && diff->wall.is_measured &&
               !diff->is_normalized && !diff->is_of_ranges && !filter_selects(&whenever) &&
               !filter_selects_code(&whenever);
}

/* The counters can tell a fall of 1%, which may be the machine's doing and excuses nothing. */
static bool is_clearly_cheaper(const struct diff *diff, double percent)
{
        double fall = -row_sure_change(diff, &diff->total);

        return fall > 0 && (fall > percent / 100 * diff->total.amounts[BEFORE] ||
                            total_is_beyond_sampling_noise(diff));
}

static const struct diff_row *find_regression(const struct diff *diff, double percent)
{
        if (judges_elapsed_time(diff) && has_grown(diff, &diff->wall, &diff->wall, percent))
                return &diff->wall;
        if (has_grown(diff, &diff->total, &diff->total, percent))
                return &diff->total;

        /* Work that moves into other functions is no regression if there is less of it. */
        if (is_clearly_cheaper(diff, percent))
                return NULL;

        /* Of two moments that are nearly as high, either may be the peak, with other rows. */
        if (diff->profiles[AFTER]->measure.combination == COMBINE_PEAK && !diff->is_normalized)
                return NULL;

        /* A new row may be an old one renamed. If it is new work, the total has shown that. */
        vector_foreach(row, &diff->rows)
                if (has_grown(diff, row, &diff->total, percent) &&
                    (row->locations[BEFORE] || row->system_call || diff->is_normalized))
                        return row;
        return NULL;
}

static void add_doubts(const struct diff *diff, struct diff_gate *gate)
{
        const struct diff_row *coarsest = &diff->total;
        double wall_pct = judges_elapsed_time(diff) ? row_resolution_pct(diff, &diff->wall) : 0;

        gate->resolution_pct = diff->resolution_pct;
        if (wall_pct > gate->resolution_pct) {
                gate->resolution_pct = wall_pct;
                coarsest = &diff->wall;
        }

        /* A gate of 0 asks only for whatever can be told from noise. */
        gate->is_too_fine =
                gate->allowed_percent > 0 && gate->resolution_pct > gate->allowed_percent + 0.05;
        gate->limit = resolution_find_limit(diff, coarsest, gate->resolution_pct);
        gate->misses_wall_time = has_grown(diff, &diff->wall, &diff->wall, gate->allowed_percent);
        gate->failed_run = diff->failed_runs[AFTER] ?: diff->failed_runs[BEFORE];

        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
                const struct profile *profile = diff->profiles[side];

                gate->has_lost_memory |= profile->measure.memory &&
                                         (profile->trust.lost || profile->trust.lost_frees);
        }
}

/* To leak nothing is a result, provided that what was selected was seen to allocate. */
static bool has_samples(const struct profile *profile)
{
        if (profile->shown.samples || !profile->measure.memory)
                return profile->shown.samples;

        vector_foreach(sample, &profile->samples)
                if (memory_kind_of_event(profile->session, sample->event_id) ==
                    profile->measure.memory)
                        return true;
        return false;
}

struct diff_gate diff_gate_judge(const struct diff *diff, double allowed_percent)
{
        struct diff_gate gate = { .allowed_percent = allowed_percent };

        if (diff->has_new_failure) {
                gate.verdict = DIFF_GATE_RUN_FAILED;
                gate.failed_run = diff->failed_runs[AFTER];
                return gate;
        }

        for (enum side side = BEFORE; side < SIDE_COUNT && !diff->is_of_wall_time; side++)
                if (!has_samples(diff->profiles[side])) {
                        gate.verdict = DIFF_GATE_NO_SAMPLES;
                        gate.empty_side = side;
                        return gate;
                }

        gate.row = find_regression(diff, allowed_percent);
        if (!gate.row) {
                add_doubts(diff, &gate);
                return gate;
        }

        double whole = (gate.row == &diff->wall ? gate.row : &diff->total)->amounts[BEFORE];
        gate.verdict = DIFF_GATE_REGRESSED;
        gate.growth_percent = whole > 0 ? 100 * diff_change(gate.row) / whole : NAN;
        return gate;
}
