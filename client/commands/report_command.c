#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/heading.h"
#include "client/output/text/report_table.h"
#include "lib/base/numbers.h"

enum {
        DEFAULT_TEXT_ROWS = 30
};

static int run_report(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(source_free) struct source source = { 0 };
        _cleanup_(table_free) struct table_data table = { 0 };
        _cleanup_vector_ tally_vector rows = { 0 };
        struct report_layout layout = { .order = arguments_get(arguments, "cum") ? ORDER_BY_TOTAL
                                                                                 : ORDER_BY_SELF,
                                        .source = &source };
        enum output_format format;
        uint64_t limit = 0;

        int r = arguments_get_format(arguments, &format, err)
                        ?: arguments_get_limit(arguments, format, DEFAULT_TEXT_ROWS, &limit, err);
        if (r == 0)
                r = as_usage(report_parse_dimensions(arguments_get(arguments, "by") ?: "function",
                                                     &layout.by, err));
        reading.selection.needs = (layout.by & BY_LINE ? NEEDS_SOURCE : 0) |
                                  (layout.by & BY_CPU ? NEEDS_CPUS : 0) |
                                  (layout.by & BY_CODE ? 0 : NEEDS_NO_CALLERS);
        if (r == 0)
                r = reading_open(&reading, arguments, NULL, err);
        if (r == 0 && layout.by & BY_LINE)
                r = source_load(&source, reading.session, err);
        if (r == 0)
                r = report_build(reading.profile, layout.by, layout.order, &rows);
        if (r < 0)
                return r;

        size_t count = limit ? MIN(rows.count, limit) : rows.count, all = rows.count;
        bool is_default = !arguments_get(arguments, "limit");
        if (format == OUTPUT_TEXT && limit && layout.order == ORDER_BY_SELF &&
            layout.by & BY_CODE) {
                size_t left_out = report_shorten(reading.profile, layout.by, limit,
                                                 is_default ? 2 * limit : limit, &rows);
                count = rows.count;
                all = left_out ? all : count;
        }
        report_table_fill(&table, reading.profile, &layout, &rows, count);

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        r = view_write(reading.profile, &table, format, &terminal);
        if (r == 0 && format == OUTPUT_TEXT && count < all && is_default)
                terminal_line(&terminal, STYLE_DIM, "%s more; --limit 0 shows all",
                              format_integer(all - count).text);
        return r;
}

static const struct option_spec options[] = {
        { "by", 0, "LIST", "what a row is: any of those below, with commas" },
        { "cum", 0, NULL, "sort by total cost, with callees, and not by self cost" },
        { "limit", 'n', "N", "at most N rows, or 0 for all; text shows 30 by default" },
        { 0 },
};

const struct command report_command = {
        .name = "report",
        .summary = "Show where the time went",
        .details = "`self` is the cost in a row's own code, and `total` adds what it called.\n"
                   "\n"
                   "Rows:\n"
                   "  function   the default\n"
                   "  line       of source\n"
                   "  file       of source\n"
                   "  address    one instruction\n"
                   "  module     a program, a library or the kernel\n"
                   "  process    with its arguments\n"
                   "  thread     with its process\n"
                   "  cpu        by its number\n"
                   "  unit       of systemd, by cgroup\n"
                   "  container  by cgroup\n"
                   "  host       where sessions are merged\n"
                   "\n"
                   "Examples:\n"
                   "  hotline report\n"
                   "  hotline report --by line --limit 10\n"
                   "  hotline report --by process,module\n"
                   "  hotline report --process cc1 --time 2s..5s --cum\n"
                   "  hotline report --since 03:15 --until 03:25 --by unit\n"
                   "  hotline report -s web1.hotline -s web2.hotline --by host\n"
                   "  hotline report -s before --format json\n",
        .options = { options, selection_options, format_options, filter_options },
        .run = run_report,
};
