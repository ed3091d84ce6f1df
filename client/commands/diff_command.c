#include <strings.h>

#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/export/export.h"
#include "client/output/output_file.h"
#include "client/output/text/diff_view.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

enum {
        /* The value of --format that is no `enum output_format`. */
        FORMAT_FLAME_GRAPH = -1
};

struct request {
        const char *path; /* or NULL for standard output */
        bool wants_flame_graph;
        enum output_format format;
        uint64_t limit;
        double fail_above_pct; /* NAN for no gate */
};

static int format_of_path(const char *path)
{
        const char *ending = path ? strrchr(path, '.') : NULL;

        if (!ending)
                return OUTPUT_TEXT;
        if (strcasecmp(ending, ".svg") == 0)
                return FORMAT_FLAME_GRAPH;
        if (strcasecmp(ending, ".json") == 0)
                return OUTPUT_JSON;
        if (strcasecmp(ending, ".csv") == 0)
                return OUTPUT_CSV;
        return OUTPUT_TEXT;
}

static int get_request(const struct arguments *arguments, struct request *request,
                       struct diff *diff, struct error *err)
{
        const char *path = arguments_get(arguments, "output");
        int format = arguments_get_choice(arguments, "format", format_of_path(path));

        diff->is_normalized = arguments_get(arguments, "normalize");
        diff->by = arguments_get_choice(arguments, "by", BY_FUNCTION);
        *request = (struct request){
                .path = path,
                .wants_flame_graph = format == FORMAT_FLAME_GRAPH,
                .format = format == FORMAT_FLAME_GRAPH ? OUTPUT_TEXT : format,
                .fail_above_pct = NAN,
        };

        int r = arguments_get_limit(arguments, request->format, /* text_default= */ 0,
                                    &request->limit, err);
        if (r < 0)
                return r;

        return arguments_get_percent(arguments, "fail-above", &request->fail_above_pct, err);
}

static int write_table(const struct arguments *arguments, const struct request *request,
                       const struct diff *diff, FILE *file)
{
        _cleanup_(terminal_close) struct terminal terminal =
                file ? (struct terminal){ file } : terminal_open_for(request->format);
        bool shows_all = request->format != OUTPUT_TEXT || arguments_get(arguments, "all");
        size_t count = shows_all ? diff->rows.count : diff->significant_count;

        int r = diff_write(diff, request->limit ? MIN(count, request->limit) : count,
                           request->format, &terminal);
        if (r == 0 && count < diff->rows.count)
                terminal_line(&terminal, STYLE_DIM,
                              "changes within noise or under 1%% are left out; --all shows them");
        return r;
}

static int write_flame_graph(const struct diff *diff, FILE *file, struct error *err)
{
        struct profile before = *diff->profiles[BEFORE];
        _cleanup_vector_ string_vector notes = { 0 };
        if (vector_append(&notes, before.trust.notes.items, before.trust.notes.count) < 0 ||
            (diff->before_scale != 1 && vector_push(&notes, diff->notes.items[0]) < 0))
                return -ENOMEM;

        /* Only seconds can be scaled there, so other events are compared as shares. */
        before.seconds_per_weight *= diff->before_scale;
        before.trust.notes = notes;
        return export_differential_flamegraph(
                &before, diff->profiles[AFTER],
                diff->is_normalized || (diff->unit == DIFF_EVENTS && diff->before_scale != 1), file,
                err);
}

static int write_output(const struct arguments *arguments, const struct request *request,
                        const struct diff *diff, struct error *err)
{
        _cleanup_(output_file_close) struct output_file output = { 0 };
        const char *path = request->path ?: "-";
        if (!request->path && !request->wants_flame_graph)
                return write_table(arguments, request, diff, NULL);

        int r = 0;
        for (enum side side = BEFORE; side < SIDE_COUNT && r == 0; side++)
                r = check_output_spares_session(path, diff->profiles[side]->session, err);
        if (r == 0)
                r = output_file_open(&output, path, err);
        if (r == 0 && request->wants_flame_graph)
                r = write_flame_graph(diff, output.stream, err);
        else if (r == 0)
                r = write_table(arguments, request, diff, output.stream);
        return r ?: output_file_commit(&output, err);
}

static int apply_gate(const struct diff *diff, double percent, struct error *err)
{
        /* A recording that went wrong must not pass for a fast one. */
        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                if (!diff->total.costs[side].samples)
                        return error_set(err, -ENODATA,
                                         "--fail-above has nothing to judge: the %s session has no "
                                         "samples%s",
                                         side == BEFORE ? "earlier" : "later",
                                         diff->profiles[side]->trust.samples
                                                 ? " that match the filters"
                                                 : "");

        const struct diff_row *row = diff_find_regression(diff, percent);
        if (!row)
                return 0;
        return error_set(err, -ERANGE,
                         "%.300s grew from %s to %s, by %.1f%% of the earlier total; --fail-above "
                         "allows %g%%",
                         row->function ?: "the total",
                         diff_format_amount(diff, row->amounts[BEFORE]).text,
                         diff_format_amount(diff, row->amounts[AFTER]).text,
                         100 * diff_change(row) / diff->total.amounts[BEFORE], percent);
}

static bool is_range(const char *operand)
{
        return strstr(operand, "..") && !strstr(operand, "../") && access(operand, F_OK) < 0;
}

/* Both ranges count back from one moment, so that 20m..10m and 10m..now meet. */
static int open_side(const struct arguments *arguments, enum side side, enum dimension by,
                     uint64_t present_ns, struct reading *reading, struct error *err)
{
        const char *operand = arguments->operands[side];

        reading->selection.needs = by == BY_LINE ? NEEDS_SOURCE : 0;
        if (!is_range(operand))
                return reading_open(reading, arguments, operand, err);
        if (arguments_get(arguments, "since") || arguments_get(arguments, "until"))
                return error_set(err, -EUSAGE,
                                 "'%s' is a range already, and takes no --since or --until",
                                 operand);
        return as_usage(time_range_parse_pair(operand, present_ns, &reading->selection.range, err))
                       ?: reading_open(reading, arguments, NULL, err);
}

static int check_sides(const struct arguments *arguments, struct error *err)
{
        if (!arguments_get(arguments, "session") || is_range(arguments->operands[BEFORE]) ||
            is_range(arguments->operands[AFTER]))
                return 0;

        error_format(err, 0,
                     "-s is the session of which two ranges are compared, and neither operand is a "
                     "range");
        return error_remedy(err, -EUSAGE,
                            "Write them as in `hotline diff -s 7 02:00..02:10 03:15..03:25`.");
}

static int run_diff(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading before = { 0 };
        _cleanup_(reading_free) struct reading after = { 0 };
        _cleanup_(diff_free) struct diff diff = { 0 };
        struct request request;

        uint64_t present_ns = clock_ns(CLOCK_REALTIME);

        int r = get_request(arguments, &request, &diff, err) ?: check_sides(arguments, err);
        if (r == 0)
                r = open_side(arguments, BEFORE, diff.by, present_ns, &before, err)
                            ?: open_side(arguments, AFTER, diff.by, present_ns, &after, err);
        if (r < 0)
                return r;

        /* A run has an end of its own, and a series has none. */
        diff.is_of_ranges =
                (is_range(arguments->operands[BEFORE]) || before.session->origin.parts) &&
                (is_range(arguments->operands[AFTER]) || after.session->origin.parts);

        diff.profiles[BEFORE] = before.profile;
        diff.profiles[AFTER] = after.profile;
        r = diff_build(&diff, err) ?: write_output(arguments, &request, &diff, err);
        return r < 0 || isnan(request.fail_above_pct)
                       ? r
                       : apply_gate(&diff, request.fail_above_pct, err);
}

static const struct choice dimension_choices[] = {
        { .name = "function", .value = BY_FUNCTION },
        { .name = "line", .value = BY_LINE },
        { 0 },
};

static const struct choice_set dimensions = {
        .items = dimension_choices,
        .refusal = "cannot compare by",
};

/* The formats of every reader, and then one more. */
static struct choice get_diff_format(size_t index)
{
        struct choice choice;
        size_t count = 0;

        for (; choice_set_get(&output_formats, count, &choice); count++)
                if (count == index)
                        return choice;
        if (index == count)
                return (struct choice){ .name = "flamegraph", .value = FORMAT_FLAME_GRAPH };
        return (struct choice){ 0 };
}

static const struct choice_set diff_formats = {
        .get = get_diff_format,
        .refusal = "unknown format",
};

static const struct option_spec options[] = {
        { .name = "by", .kind = VALUE_CHOICE, .choices = &dimensions },
        { .name = "normalize", .help = "compare shares of each run, and not absolute cost" },
        { .name = "fail-above",
          .kind = VALUE_PERCENT,
          .help = "exit with 1 on growth above PCT% of BEFORE's total" },
        { .name = "all", .help = "in text, also show what is not significant" },
        { .name = "limit", .letter = 'n', .kind = VALUE_NUMBER, .help = "at most N rows" },
        { .name = "format",
          .kind = VALUE_CHOICE,
          .value_name = "FORMAT",
          .choices = &diff_formats },
        { .name = "output",
          .letter = 'o',
          .kind = VALUE_FILE,
          .help = "write to FILE; .svg makes it a flame graph" },
        { 0 },
};

const struct command diff_command = {
        .name = "diff",
        .operands = "BEFORE AFTER",
        .operand_kind = VALUE_SESSION,
        .summary = "Show what got faster or slower between two sessions or two times",
        .details =
                "It compares self cost, across rebuilds. A change is significant if it is beyond\n"
                "sampling noise, allowing for the number of rows, and at least 1% of the total.\n"
                "BEFORE and AFTER are sessions, or ranges of time in -s or in your newest series.\n"
                "The cost of the earlier range is scaled to the length of the later.\n"
                "\n"
                "Examples:\n"
                "  hotline diff before after\n"
                "  hotline diff 3 4 --by line\n"
                "  hotline diff 02:00..02:10 03:15..03:25\n"
                "  hotline diff main.hot branch.hot --fail-above 5\n"
                "  hotline diff before after --normalize -o change.svg\n",
        .options = { options, selection_options, filter_options },
        .fewest_operands = 2,
        .most_operands = 2,
        .run = run_diff,
};
