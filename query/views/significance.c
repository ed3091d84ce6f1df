#include "query/views/significance.h"

/* The risk of a false alarm in any of the rows. By Bonferroni's correction, each gets a part. */
static const double risk_of_rows = 0.01;

/* The total is what a gate asks about first, so it does not share its risk with the rows. Only half
 * of its false alarms are growth. */
static const double risk_of_total = 0.02;

/* Starting a process varies by this much, whatever it then does. */
static double least_measured_change(const struct diff *diff, const struct diff_row *row)
{
        if (row == &diff->wall || diff->is_of_wall_time)
                return 0.01;
        return diff->comparison.unit == UNIT_SECONDS ? 0.002 : 0;
}

static bool is_whole(const struct diff *diff, const struct diff_row *row)
{
        return row == &diff->total || row == &diff->wall;
}

/* As if the row's later amount were `after`. */
static bool would_be_significant(const struct diff *diff, const struct diff_row *row, double after)
{
        const double least_share = 0.01;
        const struct diff_row *whole = is_whole(diff, row) ? row : &diff->total;
        double change = fabs(after - row->amounts[BEFORE]);
        double risk = risk_of_rows / (double)(diff->rows.count + 1);

        if (change <
            least_share * MAX(whole->amounts[BEFORE], whole == row ? after : whole->amounts[AFTER]))
                return false;

        if (diff_has_runs(diff)) {
                risk = is_whole(diff, row) ? risk_of_total : risk;
                if (spread_p_value(row->spreads, diff->comparison.runs, change) >= risk)
                        return false;
        }

        if (row->is_measured)
                return change > least_measured_change(diff, row);

        /* A few runs can agree by chance, so their samples must bear the change out too. */
        struct compared_cost cost = { .amounts = { row->amounts[BEFORE], after },
                                      .costs = { &row->costs[BEFORE], &row->costs[AFTER] },
                                      .is_total = row == &diff->total };
        return comparison_p_value(&diff->comparison, &cost) < risk;
}

bool row_is_significant(const struct diff *diff, const struct diff_row *row)
{
        return would_be_significant(diff, row, row->amounts[AFTER]);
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

                if (would_be_significant(diff, row, row->amounts[BEFORE] + middle_pct * step))
                        high_pct = middle_pct;
                else
                        low_pct = middle_pct;
        }
        return round(100 * high_pct) / 100;
}
