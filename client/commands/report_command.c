#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/heading.h"
#include "client/output/text/report_table.h"
#include "lib/base/numbers.h"
#include "query/profile/counted.h"

enum {
        DEFAULT_TEXT_ROWS = 30
};

static enum merge_needs needs_of(enum dimension by)
{
        return (by & BY_LINE ? NEEDS_SOURCE : 0) | (by & BY_CPU ? NEEDS_CPUS : 0) |
               (by & (BY_CODE | BY_KERNEL_WORK) ? 0 : NEEDS_NO_CALLERS);
}

/* Cuts the rows down to the limit. Returns how many more there were, or 0 if none of those is of
 * interest. */
static size_t apply_limit(const struct profile *profile, const struct report_layout *layout,
                          enum output_format format, size_t limit, bool is_default_limit,
                          tally_vector *rows)
{
        size_t all = rows->count;

        if (limit == 0)
                return 0;
        if (format != OUTPUT_JSON && format != OUTPUT_CSV && layout->order == ORDER_BY_SELF &&
            layout->by & BY_CODE) {
                size_t most = is_default_limit ? 2 * limit : limit;
                return report_shorten(profile, layout->by, limit, most, rows) ? all - rows->count
                                                                              : 0;
        }

        rows->count = MIN(all, limit);
        return all - rows->count;
}

static int read_layout(const struct arguments *arguments, enum output_format format,
                       struct report_layout *out, struct error *err)
{
        bool is_cumulative = arguments_get(arguments, "cum");

        out->by = arguments_get_choice(arguments, "by",
                                       format == OUTPUT_QUICKFIX ? BY_LINE : BY_FUNCTION);
        out->order = arguments_get_choice(arguments, "sort",
                                          is_cumulative ? ORDER_BY_TOTAL : ORDER_BY_SELF);

        if (is_cumulative && out->order != ORDER_BY_TOTAL)
                return error_set(err, -EUSAGE, "--cum is --sort total, so give only one of them");
        if (out->order == ORDER_BY_CALLS && (out->by & ~BY_MODULE) != BY_FUNCTION)
                return error_set(
                        err, -EUSAGE,
                        "--sort calls needs a row for each function, and --by gives others");
        if (format == OUTPUT_QUICKFIX && !(out->by & (BY_FUNCTION | BY_LINE | BY_ADDRESS)))
                return error_set(
                        err, -EUSAGE,
                        "--format quickfix needs rows with lines: --by line, function or address");
        return 0;
}

static int check_has_calls(const struct profile *profile, struct error *err)
{
        if (!profile->session->counts.has_calls) {
                error_format(err, 0, "the session has no counts of calls to sort by");
                return error_remedy(err, -ENODATA,
                                    "Record with --count, or add them with `hotline import`.");
        }
        if (!counted_applies(profile))
                return error_set(err, -EUSAGE,
                                 "counts are of the whole recording, so --sort calls does not go "
                                 "with this filter");
        return 0;
}

static int run_report(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(source_free) struct source source = { 0 };
        _cleanup_(table_free) struct table_data table = { 0 };
        _cleanup_vector_ tally_vector rows = { 0 };
        enum output_format format = arguments_get_format(arguments);
        struct report_layout layout = { .source = &source };
        bool is_default_limit = !arguments_get(arguments, "limit");
        uint64_t limit;

        int r = read_layout(arguments, format, &layout, err);
        if (r < 0)
                return r;

        r = arguments_get_limit(arguments, format, DEFAULT_TEXT_ROWS, &limit, err);
        if (r < 0)
                return r;

        reading.selection.needs = needs_of(layout.by);
        r = reading_open(&reading, arguments, /* reference= */ NULL, err);
        if (r < 0)
                return r;

        if (layout.order == ORDER_BY_CALLS) {
                r = check_has_calls(reading.profile, err);
                if (r < 0)
                        return r;
        }

        if (layout.by & BY_LINE) {
                r = source_load(&source, reading.session, err);
                if (r < 0)
                        return r;
        }

        r = report_build(reading.profile, layout.by, layout.order, &rows);
        if (r < 0)
                return r;

        size_t left_out =
                apply_limit(reading.profile, &layout, format, limit, is_default_limit, &rows);
        report_table_fill(&table, reading.profile, &layout, &rows, rows.count);

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        r = view_write(reading.profile, &table, format, &terminal);
        if (r < 0)
                return r;

        if (format == OUTPUT_TEXT && left_out && is_default_limit)
                terminal_line(&terminal, STYLE_DIM, "%s more; --limit 0 shows all",
                              format_integer(left_out).text);
        return 0;
}

static const struct choice dimension_choices[] = {
        { .name = "function", .value = BY_FUNCTION, .help = "the default" },
        { .name = "line", .value = BY_LINE, .help = "of source" },
        { .name = "file", .value = BY_FILE, .help = "of source" },
        { .name = "address", .value = BY_ADDRESS, .help = "one instruction" },
        { .name = "module", .value = BY_MODULE, .help = "a program, a library or the kernel" },
        { .name = "language",
          .value = BY_LANGUAGE,
          .help = "native, kernel, jit, r, python or octave" },
        { .name = "syscall",
          .value = BY_SYSCALL,
          .help = "or page faults, interrupts, user space" },
        { .name = "object",
          .value = BY_OBJECT,
          .help = "the file, pipe, socket or lock of a wait; with --measure wait" },
        { .name = "program", .value = BY_PROGRAM, .help = "processes, summed by name" },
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

static const struct choice order_choices[] = {
        { .name = "self", .value = ORDER_BY_SELF },
        { .name = "total", .value = ORDER_BY_TOTAL },
        { .name = "calls", .value = ORDER_BY_CALLS },
        { 0 },
};

static const struct choice_set orders = {
        .items = order_choices,
        .refusal = "cannot sort by",
};

static const struct option_spec options[] = {
        { .name = "by",
          .kind = VALUE_CHOICE_LIST,
          .choices = &dimensions,
          .help = "what a row is: any of those below, with commas" },
        { .name = "sort",
          .kind = VALUE_CHOICE,
          .value_name = "ORDER",
          .choices = &orders,
          .help = "total is with callees, and self the default" },
        { .name = "cum", .help = "the same as --sort total" },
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
                   "  hotline report --mine --format quickfix\n"
                   "  hotline report --by program,module\n"
                   "  hotline report --by syscall,line --mine\n"
                   "  hotline report --process cc1 --time 2s..5s --cum\n"
                   "  hotline report --since 03:15 --until 03:25 --by unit\n"
                   "  hotline report -s web1.hotline -s web2.hotline --by host\n"
                   "  hotline report -s before --format json\n",
        .options = { options, selection_options, line_format_options, filter_options },
        .run = run_report,
};
