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
        enum output_format format = arguments_get_format(arguments);
        uint64_t limit = 0;

        int r = arguments_get_limit(arguments, format, DEFAULT_TEXT_ROWS, &limit, err);
        layout.by = arguments_get_choice(arguments, "by", BY_FUNCTION);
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

static const struct choice dimension_choices[] = {
        { .name = "function", .value = BY_FUNCTION, .help = "the default" },
        { .name = "line", .value = BY_LINE, .help = "of source" },
        { .name = "file", .value = BY_FILE, .help = "of source" },
        { .name = "address", .value = BY_ADDRESS, .help = "one instruction" },
        { .name = "module", .value = BY_MODULE, .help = "a program, a library or the kernel" },
        { .name = "process", .value = BY_PROCESS, .help = "with its arguments" },
        { .name = "thread", .value = BY_THREAD, .help = "with its process" },
        { .name = "cpu", .value = BY_CPU, .help = "by its number" },
        { .name = "unit", .value = BY_UNIT, .help = "of systemd, by cgroup" },
        { .name = "container", .value = BY_CONTAINER, .help = "by cgroup" },
        { .name = "host", .value = BY_HOST, .help = "where sessions are merged" },
        { 0 },
};

static const struct choice_set dimensions = {
        .items = dimension_choices,
        .heading = "Rows",
        .refusal = "cannot group by",
};

static const struct option_spec options[] = {
        { .name = "by",
          .kind = VALUE_CHOICE_LIST,
          .choices = &dimensions,
          .help = "what a row is: any of those below, with commas" },
        { .name = "cum", .help = "sort by total cost, with callees, and not by self cost" },
        { .name = "limit",
          .letter = 'n',
          .kind = VALUE_NUMBER,
          .help = "at most N rows, or 0 for all; text shows 30 by default" },
        { 0 },
};

const struct command report_command = {
        .name = "report",
        .summary = "Show where the time went",
        .details = "`self` is the cost in a row's own code, and `total` adds what it called.\n"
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
