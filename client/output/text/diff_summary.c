#include "client/output/text/diff_summary.h"

#include <stdarg.h>

#include "lib/base/text.h"

void diff_summary_free(struct diff_summary *summary)
{
        vector_free(&summary->lines);
        arena_free(&summary->arena);
}

static _printf_(3, 4) void add(struct diff_summary *summary, enum style style, const char *format,
                               ...)
{
        char text[1024];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        struct summary_line line = { .style = style, .text = arena_strdup(&summary->arena, text) };
        summary->has_failed |= !line.text || vector_push(&summary->lines, line) < 0;
}

struct number_text diff_format_growth(const struct diff_row *row)
{
        double percent = diff_change_percent(row);
        struct number_text out = { "" };

        if (diff_change(row) == 0)
                return out;
        if (row->amounts[BEFORE] > 0 && row->amounts[AFTER] > 0)
                snprintf(out.text, sizeof(out.text), "%+.*f%%", fabs(percent) < 9.95, percent);
        else
                text_copy(out.text, sizeof(out.text), diff_change(row) > 0 ? "new" : "gone");
        return out;
}

/* " ±2.1%" for a side with several runs. */
static struct number_text format_spread(const struct diff *diff, const struct diff_row *row,
                                        enum side side)
{
        double deviation = spread_deviation(&row->spreads[side], diff->comparison.runs[side]);
        struct number_text out = { "" };

        if (!isnan(deviation) && row->amounts[side] > 0)
                snprintf(out.text, sizeof(out.text), " ±%.1f%%",
                         100 * deviation / row->amounts[side]);
        return out;
}

void diff_summary_add_wall(struct diff_summary *summary, const struct diff *diff)
{
        const struct diff_row *wall = &diff->wall;
        char growth[32] = "";

        if (!wall->is_measured)
                return;

        if (wall->amounts[BEFORE] > 0)
                snprintf(growth, sizeof(growth), " (%+.1f%%)", diff_change_percent(wall));
        add(summary, STYLE_BOLD, "wall time: %s%s before, %s%s after%s%s",
            format_seconds(wall->amounts[BEFORE]).text, format_spread(diff, wall, BEFORE).text,
            format_seconds(wall->amounts[AFTER]).text, format_spread(diff, wall, AFTER).text,
            growth, wall->is_significant ? "" : ", within noise");
}

static void add_amounts(struct diff_summary *summary, const struct diff *diff)
{
        const struct diff_row *total = &diff->total;
        bool has_changed = diff_change(total) != 0;

        if (diff->is_of_wall_time || (diff->is_normalized && !has_changed))
                return;

        add(summary, STYLE_BOLD, "total%s%s: %s%s before, %s%s after%s%s%s%s",
            diff->wall.is_measured ? " " : "",
            diff->wall.is_measured ? diff->profiles[AFTER]->measure.total_title : "",
            comparison_format(&diff->comparison, total->amounts[BEFORE]).text,
            format_spread(diff, total, BEFORE).text,
            comparison_format(&diff->comparison, total->amounts[AFTER]).text,
            format_spread(diff, total, AFTER).text, has_changed ? " (" : "",
            diff_format_growth(total).text, has_changed ? ")" : "",
            total->is_significant ? "" : ", within noise");
}

/* Whether the total is as good as one run can make it. */
static bool is_exact(const struct diff *diff)
{
        const struct profile *profile = diff->profiles[AFTER];

        return diff->total.is_measured ||
               (!diff->is_normalized &&
                comparison_noise(profile, /* is_total= */ true) == NOISE_EXACT);
}

static const char *way_to_finer(const struct diff *diff)
{
        if (diff_has_runs(diff) && is_exact(diff))
                return "record more runs with --repeat, or on a quieter machine";
        if (diff_has_runs(diff))
                return "record more runs with --repeat, or with a higher -F";
        return is_exact(diff) ? "record a longer run" : "record for longer, or with a higher -F";
}

static void add_resolution(struct diff_summary *summary, const struct diff *diff)
{
        const char *of = diff->is_normalized ? " of the whole, in the largest share" : "";
        const uint32_t *runs = diff->comparison.runs;

        if (isnan(diff->resolution_pct))
                add(summary, STYLE_PLAIN,
                    "resolution: none, since there is nothing before to compare with");
        else if (diff_has_runs(diff))
                add(summary, STYLE_PLAIN,
                    "resolution: %.1f%%%s, from the spread between %u and %u runs, whose means are "
                    "shown; for a finer one, %s",
                    diff->resolution_pct, of, runs[BEFORE], runs[AFTER], way_to_finer(diff));
        else if (is_exact(diff))
                add(summary, STYLE_PLAIN,
                    "resolution: %.1f%%, as measured in one run a side, which cannot tell a change "
                    "in "
                    "the program from one in the machine; record --repeat 5 can",
                    diff->resolution_pct);
        else
                add(summary, STYLE_PLAIN,
                    "resolution: %.1f%%%s, from sampling noise alone; for a finer one, %s",
                    diff->resolution_pct, of, way_to_finer(diff));
}

static void add_all_clear(struct diff_summary *summary, const struct diff *diff)
{
        const char *noun = diff->by == BY_MODULE ? "module" : "function";

        if (diff->by == BY_LINE)
                noun = "line";

        if (diff->is_of_wall_time)
                add(summary, STYLE_PLAIN,
                    "where the wall time went was not seen; record both sessions with --threads");
        else if (diff->significant_count == 0 && isnan(diff->row_resolution_pct))
                add(summary, STYLE_PLAIN, "no %s changed significantly", noun);
        else if (diff->significant_count == 0)
                add(summary, STYLE_PLAIN,
                    "no %s changed significantly: of the %s compared, the largest would have had "
                    "to "
                    "change by %.1f%% of the total",
                    noun, format_integer(diff->rows.count).text, diff->row_resolution_pct);
}

void diff_summary_add_total(struct diff_summary *summary, const struct diff *diff)
{
        add_amounts(summary, diff);
        add_resolution(summary, diff);
        add_all_clear(summary, diff);
}

void diff_summary_add_gate(struct diff_summary *summary, const struct diff *diff,
                           const struct diff_gate *gate)
{
        const char *whole = diff->is_of_wall_time ? "the wall time" : "the total";

        if (gate->verdict == DIFF_GATE_NO_SAMPLES)
                add(summary, STYLE_HOT,
                    "--fail-above has nothing to judge: the %s session has no samples%s",
                    gate->empty_side == BEFORE ? "earlier" : "later",
                    diff->profiles[gate->empty_side]->trust.samples ? " that match the filters"
                                                                    : "");
        if (gate->verdict == DIFF_GATE_REGRESSED)
                add(summary, STYLE_HOT,
                    "%.300s grew from %s to %s, by %.1f%% of the earlier total; --fail-above "
                    "allows "
                    "%g%%",
                    diff_row_name(gate->row) ?: whole,
                    comparison_format(&diff->comparison, gate->row->amounts[BEFORE]).text,
                    comparison_format(&diff->comparison, gate->row->amounts[AFTER]).text,
                    gate->growth_percent, gate->allowed_percent);
        if (gate->is_too_fine)
                add(summary, STYLE_WARM,
                    "the resolution, %.1f%%, is coarser than --fail-above %g, so a larger growth "
                    "may "
                    "have passed; %s",
                    diff->resolution_pct, gate->allowed_percent,
                    diff->resolution_pct < 1.05 ? "none is finer than 1%" : way_to_finer(diff));
        if (gate->misses_wall_time)
                add(summary, STYLE_WARM,
                    "the wall time grew by %.1f%%, which --fail-above judges only with --measure "
                    "wall",
                    diff_change_percent(&diff->wall));
}
