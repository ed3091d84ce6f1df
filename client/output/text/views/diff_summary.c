#include "client/output/text/views/diff_summary.h"

#include <stdarg.h>

#include "lib/base/text.h"
#include "query/views/function_names.h"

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

        add(summary, STYLE_BOLD, "total%s%s%s: %s%s before, %s%s after%s%s%s%s",
            diff->wall.is_measured ? " " : "",
            diff->wall.is_measured ? diff->profiles[AFTER]->measure.total_title : "",
            diff->profiles[AFTER]->measure.combination == COMBINE_PEAK ? " at the peak" : "",
            comparison_format(&diff->comparison, total->amounts[BEFORE]).text,
            format_spread(diff, total, BEFORE).text,
            comparison_format(&diff->comparison, total->amounts[AFTER]).text,
            format_spread(diff, total, AFTER).text, has_changed ? " (" : "",
            diff_format_growth(total).text, has_changed ? ")" : "",
            total->is_significant ? "" : ", within noise");
}

static const char *way_to_finer(enum resolution_limit limit)
{
        static const char *const ways[] = {
                [LIMITED_BY_SAMPLES] = "for a finer one, record for longer, or with a higher -F",
                [LIMITED_BY_HEAP_SAMPLES] = "for a finer one, record with a smaller --heap-every",
                [LIMITED_BY_PAGE_SAMPLES] = "--heap has a finer one, with a small --heap-every",
                [LIMITED_BY_RUNS] =
                        "for a finer one, record more runs with --repeat, or on a quieter machine",
                [LIMITED_BY_RUNS_AND_SAMPLES] =
                        "for a finer one, record more runs with --repeat, or with a higher -F",
                [LIMITED_BY_LENGTH] = "for a finer one, record a longer run",
                [LIMITED_BY_ONE_RUN] = "for a finer one, record several runs with --repeat",
                [LIMITED_BY_LEAST_SHARE] = "none is finer than 1%",
        };

        return ways[limit];
}

static void add_resolution(struct diff_summary *summary, const struct diff *diff)
{
        const char *of = diff->is_normalized ? " of the whole, in the largest share" : "";
        const char *way =
                way_to_finer(resolution_find_limit(diff, &diff->total, diff->resolution_pct));
        const uint32_t *runs = diff->comparison.runs;

        if (isnan(diff->resolution_pct))
                add(summary, STYLE_PLAIN,
                    "resolution: none, since there is nothing before to compare with");
        else if (diff_has_runs(diff))
                add(summary, STYLE_PLAIN,
                    "resolution: %.1f%%%s, from the spread between %u and %u runs, "
                    "whose means are shown; %s",
                    diff->resolution_pct, of, runs[BEFORE], runs[AFTER], way);
        else if (row_is_exact(diff, &diff->total) && diff->profiles[AFTER]->measure.memory)
                add(summary, STYLE_PLAIN, "resolution: %.1f%%, as every block was counted; %s",
                    diff->resolution_pct, way);
        else if (row_is_exact(diff, &diff->total))
                add(summary, STYLE_PLAIN,
                    "resolution: %.1f%%, as measured in one run a side, "
                    "which cannot tell a change in the program from one in the machine; "
                    "record --repeat 5 can",
                    diff->resolution_pct);
        else
                add(summary, STYLE_PLAIN, "resolution: %.1f%%%s, from sampling noise alone; %s",
                    diff->resolution_pct, of, way);
}

static void add_all_clear(struct diff_summary *summary, const struct diff *diff)
{
        const char *noun = diff->by == BY_MODULE    ? "module"
                           : diff->by == BY_SYSCALL ? "system call"
                                                    : "function";

        if (diff->by == BY_LINE)
                noun = "line";

        if (diff->is_of_wall_time)
                add(summary, STYLE_PLAIN,
                    "where the wall time went was not seen; record both sessions with --threads");
        else if (diff->significant_count == 0 && isnan(diff->row_resolution_pct))
                add(summary, STYLE_PLAIN, "no %s changed significantly", noun);
        else if (diff->significant_count == 0)
                add(summary, STYLE_PLAIN,
                    "no %s changed significantly: of the %s compared, "
                    "the largest would have had to change by %.1f%% of the total",
                    noun, format_integer(diff->rows.count).text, diff->row_resolution_pct);
}

void diff_summary_add_total(struct diff_summary *summary, const struct diff *diff)
{
        add_amounts(summary, diff);
        add_resolution(summary, diff);
        add_all_clear(summary, diff);
}

static void add_regression(struct diff_summary *summary, const struct diff *diff,
                           const struct diff_gate *gate)
{
        const size_t longest_name = 300;
        const struct diff_row *row = gate->row;
        bool is_wall_time = row == &diff->wall || diff->is_of_wall_time;
        const char *name = name_as_shown(diff->profiles[AFTER], diff_row_name(row));
        const char *whole = is_wall_time ? "the wall time" : "the total", *subject = name ?: whole;
        size_t length = MIN(strlen(subject), longest_name);
        char growth[400] = "";

        if (!isnan(gate->growth_percent))
                snprintf(growth, sizeof(growth), ", by %.1f%%%s", gate->growth_percent,
                         is_wall_time ? "" : " of the earlier total");
        add(summary, STYLE_HOT, "%.*s grew from %s to %s%s; --fail-above allows %g%%", (int)length,
            subject, comparison_format(&diff->comparison, row->amounts[BEFORE]).text,
            comparison_format(&diff->comparison, row->amounts[AFTER]).text, growth,
            gate->allowed_percent);
        if (name && !summary->has_failed)
                vector_last(&summary->lines)->name_length = length;
}

static void add_doubts(struct diff_summary *summary, const struct diff *diff,
                       const struct diff_gate *gate)
{
        bool is_of_lifetimes = diff->profiles[AFTER]->measure.source == SOURCE_LIFETIMES;

        if (gate->failed_run)
                add(summary, STYLE_WARM, "%s", gate->failed_run);
        if (gate->has_lost_memory)
                add(summary, STYLE_WARM,
                    "allocations or frees were lost, so a growth may have passed; sample less "
                    "often");
        if (gate->is_too_fine)
                add(summary, STYLE_WARM,
                    "the resolution, %.1f%%, is coarser than --fail-above %g, "
                    "so a larger growth may have passed; %s",
                    gate->resolution_pct, gate->allowed_percent, way_to_finer(gate->limit));
        if (gate->misses_wall_time && diff->wall.amounts[BEFORE] > 0 &&
            !diff->profiles[AFTER]->measure.memory)
                add(summary, STYLE_WARM, "the wall time grew by %.1f%%, which --fail-above %s",
                    diff_change_percent(&diff->wall),
                    is_of_lifetimes ? "does not judge with filters, ranges or --normalize"
                                    : "judges only with --measure wall");
}

void diff_summary_add_gate(struct diff_summary *summary, const struct diff *diff,
                           const struct diff_gate *gate)
{
        switch (gate->verdict) {
        case DIFF_GATE_PASSED:
                add_doubts(summary, diff, gate);
                break;
        case DIFF_GATE_REGRESSED:
                add_regression(summary, diff, gate);
                break;
        case DIFF_GATE_NO_SAMPLES:
                add(summary, STYLE_HOT,
                    "--fail-above has nothing to judge: the %s session has no samples%s",
                    gate->empty_side == BEFORE ? "earlier" : "later",
                    diff->profiles[gate->empty_side]->trust.samples ? " that match the filters"
                                                                    : "");
                break;
        case DIFF_GATE_RUN_FAILED:
                add(summary, STYLE_HOT, "--fail-above cannot judge unfinished work: %s",
                    gate->failed_run);
                break;
        }
}
