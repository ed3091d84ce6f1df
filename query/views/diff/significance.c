#include "query/views/diff/significance.h"

/* The risk of a false alarm in any of the rows. By Bonferroni's correction, each gets a part. */
static const double risk_of_rows = 0.01;

/* The total is what a gate asks about first, so it does not share its risk with the rows. Only half
 * of its false alarms are growth. */
static const double risk_of_total = 0.02;

/* No change is significant that is less than this share of the larger total. */
static const double least_share = 0.01;

static bool is_whole(const struct diff *diff, const struct diff_row *row)
{
        return row == &diff->total || row == &diff->wall;
}

static double risk_of_a_row(const struct diff *diff)
{
        return risk_of_rows / (double)(diff->rows.count + 1);
}

bool row_is_exact(const struct diff *diff, const struct diff_row *row)
{
        return row->is_measured ||
               (!diff->is_normalized &&
                comparison_noise(diff->profiles[BEFORE], is_whole(diff, row)) == NOISE_EXACT &&
                comparison_noise(diff->profiles[AFTER], is_whole(diff, row)) == NOISE_EXACT);
}

/* Starting a process varies by this much, whatever it then does. */
static double least_exact_change(const struct diff *diff, const struct diff_row *row)
{
        if (row == &diff->wall || diff->is_of_wall_time)
                return 0.01;
        if (diff->comparison.unit != UNIT_SECONDS)
                return 0;
        return row->is_measured ? 0.002 : 0.01;
}

/* The change that the runs bear out, or 0, if the later ones were moved to a mean of `after`.
 *
 * One slow run widens the spread enough to hide any change of the mean. So it is a change too if
 * all the runs of one side exceed all those of the other, where chance does that rarely enough.
 * That is measured between the fastest runs, since the slow one would make a small change large. */
static double change_between_runs(const struct diff *diff, const struct diff_row *row, double after,
                                  double risk)
{
        const uint32_t *runs = diff->comparison.runs;
        const struct spread *early = &row->spreads[BEFORE], *late = &row->spreads[AFTER];
        double change = after - row->amounts[BEFORE], shift = after - row->amounts[AFTER];
        double chance = spread_chance_of_separation(runs);
        bool has_enough_runs = chance <= risk / 2;

        /* The rows are many, so the two tests have to share the risk of each. */
        if (has_enough_runs && !is_whole(diff, row))
                risk -= chance;
        if (spread_p_value(row->spreads, runs, change) < risk)
                return change;

        double least_early = spread_least(early, runs[BEFORE]);
        double least_late = spread_least(late, runs[AFTER]) + shift;
        bool are_apart = least_late > early->greatest || late->greatest + shift < least_early;
        return has_enough_runs && are_apart ? least_late - least_early : 0;
}

static bool is_beyond_sampling_noise(const struct diff *diff, const struct diff_row *row,
                                     double change, double risk)
{
        struct compared_cost cost = {
                .amounts = { row->amounts[BEFORE], fmax(row->amounts[BEFORE] + change, 0) },
                .costs = { &row->costs[BEFORE], &row->costs[AFTER] },
                .is_total = row == &diff->total,
        };

        return comparison_p_value(&diff->comparison, &cost) < risk;
}

/* The row's sure change, as if its later amount were `after`. */
static double significant_change(const struct diff *diff, const struct diff_row *row, double after)
{
        const struct diff_row *whole = is_whole(diff, row) ? row : &diff->total;
        double larger = MAX(whole->amounts[BEFORE], whole == row ? after : whole->amounts[AFTER]);
        double risk = diff_has_runs(diff) && whole == row ? risk_of_total : risk_of_a_row(diff);
        double change = diff_has_runs(diff) ? change_between_runs(diff, row, after, risk)
                                            : after - row->amounts[BEFORE];

        if (fabs(change) < least_share * larger)
                return 0;
        if (row->is_measured || (diff_has_runs(diff) && row_is_exact(diff, row)))
                return fabs(change) > least_exact_change(diff, row) ? change : 0;

        /* A few runs can agree by chance, so their samples must bear the change out too. */
        return is_beyond_sampling_noise(diff, row, change, risk) ? change : 0;
}

double row_sure_change(const struct diff *diff, const struct diff_row *row)
{
        return significant_change(diff, row, row->amounts[AFTER]);
}

bool total_is_beyond_sampling_noise(const struct diff *diff)
{
        return is_beyond_sampling_noise(diff, &diff->total, row_sure_change(diff, &diff->total),
                                        risk_of_a_row(diff));
}

bool row_is_significant(const struct diff *diff, const struct diff_row *row)
{
        return row_sure_change(diff, row) != 0;
}

double row_resolution_pct(const struct diff *diff, const struct diff_row *row)
{
        double whole = (is_whole(diff, row) ? row : &diff->total)->amounts[BEFORE];
        double low_pct = 0, high_pct = 1e6;

        if (diff->is_normalized && row != &diff->wall) {
                whole = 100;
                high_pct = 100;
        }
        if (!(whole > 0))
                return NAN;

        /* A share that cannot grow by that much can shrink by it. */
        double step = diff->is_normalized && row->amounts[BEFORE] > 50 && row != &diff->wall
                              ? -whole / 100
                              : whole / 100;
        while (high_pct - low_pct > 1e-4) {
                double middle_pct = (low_pct + high_pct) / 2;

                if (significant_change(diff, row, row->amounts[BEFORE] + middle_pct * step) != 0)
                        high_pct = middle_pct;
                else
                        low_pct = middle_pct;
        }
        return round(100 * high_pct) / 100;
}

enum resolution_limit resolution_find_limit(const struct diff *diff, const struct diff_row *row,
                                            double resolution_pct)
{
        const double margin = 1.05;
        const struct memory_kind *memory = diff->profiles[AFTER]->measure.memory;
        double share = resolution_pct / 100;

        if (share < margin * least_share)
                return LIMITED_BY_LEAST_SHARE;
        if (memory)
                return memory == &heap_memory ? LIMITED_BY_HEAP_SAMPLES : LIMITED_BY_PAGE_SAMPLES;
        if (!row_is_exact(diff, row))
                return diff_has_runs(diff) ? LIMITED_BY_RUNS_AND_SAMPLES : LIMITED_BY_SAMPLES;
        if (share * row->amounts[BEFORE] < margin * least_exact_change(diff, row))
                return LIMITED_BY_LENGTH;
        return diff_has_runs(diff) ? LIMITED_BY_RUNS : LIMITED_BY_ONE_RUN;
}
