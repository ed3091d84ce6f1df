#include <strings.h>

#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/export/diff_flamegraph.h"
#include "client/output/output_file.h"
#include "client/output/text/diff_view.h"
#include "lib/base/clock.h"
#include "query/views/diff_gate.h"

enum {
        /* The value of --format that is no `enum output_format`. */
        FORMAT_FLAME_GRAPH = -1
};

struct request {
        const char *path; /* or NULL for standard output */
        bool wants_flame_graph;
        enum output_format format;
        bool shows_all;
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
                .shows_all = format != OUTPUT_TEXT || arguments_get(arguments, "all"),
                .fail_above_pct = NAN,
        };

        int r = arguments_get_limit(arguments, request->format, /* text_default= */ 0,
                                    &request->limit, err);
        if (r < 0)
                return r;

        return arguments_get_percent(arguments, "fail-above", &request->fail_above_pct, err);
}

static int write_table(const struct request *request, const struct diff *diff,
                       const struct terminal *terminal)
{
        size_t count = request->shows_all ? diff->rows.count : diff->significant_count;

        int r = diff_write(diff, request->limit ? MIN(count, request->limit) : count,
                           request->format, terminal);
        if (r < 0)
                return r;

        if (count < diff->rows.count)
                terminal_line(terminal, STYLE_DIM,
                              "changes within noise or under 1%% are left out; --all shows them");
        return 0;
}

static int write_file(const struct request *request, const struct diff *diff, struct error *err)
{
        _cleanup_(output_file_close) struct output_file output = { 0 };
        const char *path = request->path ?: "-";
        int r;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
                r = check_output_spares_session(path, diff->profiles[side]->session, err);
                if (r < 0)
                        return r;
        }

        r = output_file_open(&output, path, err);
        if (r < 0)
                return r;

        if (request->wants_flame_graph)
                r = diff_flamegraph_write(diff, output.stream, err);
        else
                r = write_table(request, diff, &(struct terminal){ .file = output.stream });
        if (r < 0)
                return r;

        return output_file_commit(&output, err);
}

static int write_output(const struct request *request, const struct diff *diff, struct error *err)
{
        if (request->path || request->wants_flame_graph)
                return write_file(request, diff, err);

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(request->format);
        return write_table(request, diff, &terminal);
}

static int apply_gate(const struct diff *diff, double allowed_percent, struct error *err)
{
        struct diff_gate gate = diff_gate_judge(diff, allowed_percent);

        if (gate.verdict == DIFF_GATE_NO_SAMPLES) {
                bool is_filtered = diff->profiles[gate.empty_side]->trust.samples > 0;
                return error_set(
                        err, -ENODATA,
                        "--fail-above has nothing to judge: the %s session has no samples%s",
                        gate.empty_side == BEFORE ? "earlier" : "later",
                        is_filtered ? " that match the filters" : "");
        }
        if (gate.verdict == DIFF_GATE_REGRESSED)
                return error_set(
                        err, -ERANGE,
                        "%.300s grew from %s to %s, by %.1f%% of the earlier total; "
                        "--fail-above allows %g%%",
                        gate.row->function ?: "the total",
                        comparison_format(&diff->comparison, gate.row->amounts[BEFORE]).text,
                        comparison_format(&diff->comparison, gate.row->amounts[AFTER]).text,
                        gate.growth_percent, allowed_percent);
        return 0;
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

        int r = time_range_parse_pair(operand, present_ns, &reading->selection.range, err);
        if (r < 0)
                return as_usage(r);

        return reading_open(reading, arguments, /* reference= */ NULL, err);
}

static int check_sides(const struct arguments *arguments, struct error *err)
{
        if (!arguments_get(arguments, "session") || is_range(arguments->operands[BEFORE]) ||
            is_range(arguments->operands[AFTER]))
                return 0;

        error_format(err, 0,
                     "-s is the session of which two ranges are compared, "
                     "and neither operand is a range");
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

        int r = get_request(arguments, &request, &diff, err);
        if (r < 0)
                return r;

        r = check_sides(arguments, err);
        if (r < 0)
                return r;

        r = open_side(arguments, BEFORE, diff.by, present_ns, &before, err);
        if (r < 0)
                return r;

        r = open_side(arguments, AFTER, diff.by, present_ns, &after, err);
        if (r < 0)
                return r;

        /* The length of a run is a result. That of a series is arbitrary, as a range's is. */
        diff.is_of_ranges =
                (is_range(arguments->operands[BEFORE]) || before.session->origin.parts) &&
                (is_range(arguments->operands[AFTER]) || after.session->origin.parts);

        diff.profiles[BEFORE] = before.profile;
        diff.profiles[AFTER] = after.profile;
        r = diff_build(&diff, err);
        if (r < 0)
                return r;

        r = write_output(&request, &diff, err);
        if (r < 0)
                return r;

        return isnan(request.fail_above_pct) ? 0 : apply_gate(&diff, request.fail_above_pct, err);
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
