#include <strings.h>

#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/export/diff_flamegraph.h"
#include "client/output/output_file.h"
#include "client/output/text/views/diff_summary.h"
#include "client/output/text/views/diff_view.h"
#include "lib/base/clock.h"
#include "query/views/diff/diff_gate.h"
#include "query/views/diff/run_totals.h"

enum {
        /* The values of --format that are no `enum output_format`. */
        FORMAT_FLAME_GRAPH = -1,
        FORMAT_MARKDOWN = -2,
        FORMAT_UNSUPPORTED = -3, /* only from a file's name */
};

struct request {
        const char *path; /* or NULL for standard output */
        bool wants_flame_graph;
        bool wants_markdown;
        enum output_format format;
        bool shows_all;
        uint64_t limit;
        double fail_above_pct; /* NAN for no gate */
};

static int format_of_path(const char *path)
{
        static const struct {
                const char *ending;
                int format;
        } formats[] = {
                { ".svg", FORMAT_FLAME_GRAPH },   { ".json", OUTPUT_JSON },
                { ".csv", OUTPUT_CSV },           { ".md", FORMAT_MARKDOWN },
                { ".markdown", FORMAT_MARKDOWN },
        };

        /* Whatever opens one of these would not find text in it. */
        static const char *const others[] = { ".html", ".htm",    ".xml",       ".pdf",    ".png",
                                              ".jpg",  ".gz",     ".pb",        ".pprof",  ".dot",
                                              ".gv",   ".folded", ".callgrind", ".hotline" };
        const char *ending = path ? strrchr(path, '.') : NULL;

        for (size_t i = 0; ending && i < ARRAY_SIZE(formats); i++)
                if (strcasecmp(ending, formats[i].ending) == 0)
                        return formats[i].format;
        for (size_t i = 0; ending && i < ARRAY_SIZE(others); i++)
                if (strcasecmp(ending, others[i]) == 0)
                        return FORMAT_UNSUPPORTED;
        return OUTPUT_TEXT;
}

static int get_request(const struct arguments *arguments, struct request *request,
                       struct diff *diff, struct error *err)
{
        const char *path = arguments_get(arguments, "output");
        int format = arguments_get_choice(arguments, "format", format_of_path(path));

        if (format == FORMAT_UNSUPPORTED) {
                error_format(err, 0, "diff cannot write a %s file", strrchr(path, '.'));
                return error_remedy(err, -EUSAGE,
                                    "End the name in .svg for a flame graph that a browser opens, "
                                    "or in .md, .json, .csv or .txt.");
        }

        diff->is_normalized = arguments_get(arguments, "normalize");
        diff->by = arguments_get_choice(arguments, "by", BY_FUNCTION);
        *request = (struct request){
                .path = path,
                .wants_flame_graph = format == FORMAT_FLAME_GRAPH,
                .wants_markdown = format == FORMAT_MARKDOWN,
                .format = format < 0 ? OUTPUT_TEXT : format,
                .shows_all = format == OUTPUT_JSON || format == OUTPUT_CSV ||
                             arguments_get(arguments, "all"),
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
        size_t limited = request->limit ? MIN(count, request->limit) : count;

        if (request->wants_markdown) {
                struct diff_gate gate = diff_gate_judge(diff, request->fail_above_pct);

                return diff_write_markdown(diff, limited,
                                           isnan(request->fail_above_pct) ? NULL : &gate,
                                           terminal->file);
        }

        int r = diff_write(diff, limited, request->format, terminal);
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
        if (request->path || request->wants_flame_graph || request->wants_markdown)
                return write_file(request, diff, err);

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(request->format);
        return write_table(request, diff, &terminal);
}

static int apply_gate(const struct diff *diff, double allowed_percent, struct error *err)
{
        _cleanup_(diff_summary_free) struct diff_summary summary = { 0 };
        struct diff_gate gate = diff_gate_judge(diff, allowed_percent);

        diff_summary_add_gate(&summary, diff, &gate);
        if (summary.has_failed)
                return error_no_memory(err);
        if (gate.verdict != DIFF_GATE_PASSED)
                return error_set(err, gate.verdict == DIFF_GATE_REGRESSED ? -ERANGE : -ENODATA,
                                 "%s", summary.lines.items[0].text);

        fflush(stdout);
        vector_foreach(line, &summary.lines)
                terminal_line(&(struct terminal){ .file = stderr }, STYLE_PLAIN,
                              "hotline: warning: %s", line->text);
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

static int open_sides(const struct arguments *arguments, enum dimension by,
                      struct reading readings[SIDE_COUNT], struct error *err)
{
        uint64_t present_ns = clock_ns(CLOCK_REALTIME);

        int r = open_side(arguments, BEFORE, by, present_ns, &readings[BEFORE], err);
        if (r < 0)
                return r;

        return open_side(arguments, AFTER, by, present_ns, &readings[AFTER], err);
}

static bool asks_for_wall_time(const struct arguments *arguments)
{
        const struct measure *measure = measure_of_threads(
                arguments_get(arguments, "measure") ?: arguments_get(arguments, "time-kind"));

        return measure && measure->source == SOURCE_LIFETIMES;
}

/* No filter can choose a part of a command's wall time. */
static bool has_whole_wall_time(const struct reading *reading)
{
        return !filter_selects(&reading->filter) && !filter_selects_code(&reading->filter) &&
               !isnan(run_totals_elapsed(reading->profile, &(struct spread){ 0 }));
}

/* Without --threads, wall time cannot be divided among code, but launched commands have a total. If
 * that is what can be compared, this leaves the sides open with their default measures. */
static int try_total_wall_time(const struct arguments *arguments, struct diff *diff,
                               struct reading readings[SIDE_COUNT], struct error *err)
{
        readings[BEFORE].ignores_measure = readings[AFTER].ignores_measure = true;
        int r = open_sides(arguments, diff->by, readings, err);
        if (r < 0)
                return r;

        diff->is_of_wall_time = !(session_has_threads(readings[BEFORE].session) &&
                                  session_has_threads(readings[AFTER].session)) &&
                                has_whole_wall_time(&readings[BEFORE]) &&
                                has_whole_wall_time(&readings[AFTER]);
        for (enum side side = BEFORE; side < SIDE_COUNT && !diff->is_of_wall_time; side++) {
                reading_free(&readings[side]);
                readings[side] = (struct reading){ 0 };
        }
        return 0;
}

static void free_readings(struct reading (*readings)[SIDE_COUNT])
{
        reading_free(&(*readings)[BEFORE]);
        reading_free(&(*readings)[AFTER]);
}

static int run_diff(const struct arguments *arguments, struct error *err)
{
        _cleanup_(free_readings) struct reading readings[SIDE_COUNT] = { 0 };
        _cleanup_(diff_free) struct diff diff = { 0 };
        struct request request;

        int r = get_request(arguments, &request, &diff, err);
        if (r < 0)
                return r;

        r = check_sides(arguments, err);
        if (r < 0)
                return r;

        if (asks_for_wall_time(arguments) && !diff.is_normalized && !request.wants_flame_graph) {
                r = try_total_wall_time(arguments, &diff, readings, err);
                if (r < 0)
                        return r;
        }

        if (!diff.is_of_wall_time) {
                r = open_sides(arguments, diff.by, readings, err);
                if (r < 0)
                        return r;
        }

        /* The length of a run is a result. That of a series is arbitrary, as a range's is. */
        diff.is_of_ranges = !diff.is_of_wall_time;
        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
                diff.is_of_ranges &=
                        is_range(arguments->operands[side]) || readings[side].session->origin.parts;
                diff.profiles[side] = readings[side].profile;
        }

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
        { .name = "module", .value = BY_MODULE },
        { .name = "syscall", .value = BY_SYSCALL },
        { 0 },
};

static const struct choice_set dimensions = {
        .items = dimension_choices,
        .refusal = "cannot compare by",
};

/* The formats of every reader, and then two more. */
static struct choice get_diff_format(size_t index)
{
        struct choice choice;
        size_t count = 0;

        for (; choice_set_get(&output_formats, count, &choice); count++)
                if (count == index)
                        return choice;
        if (index == count)
                return (struct choice){ .name = "flamegraph", .value = FORMAT_FLAME_GRAPH };
        if (index == count + 1)
                return (struct choice){ .name = "markdown", .value = FORMAT_MARKDOWN };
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
        { .name = "all", .help = "in text and Markdown, also show what is not significant" },
        { .name = "limit", .letter = 'n', .kind = VALUE_NUMBER, .help = "at most N rows" },
        { .name = "format",
          .kind = VALUE_CHOICE,
          .value_name = "FORMAT",
          .choices = &diff_formats },
        { .name = "output",
          .letter = 'o',
          .kind = VALUE_FILE,
          .help = "write to FILE; .svg makes it a flame graph, and .md Markdown" },
        { 0 },
};

const struct command diff_command = {
        .name = "diff",
        .operands = "BEFORE AFTER",
        .operand_kind = VALUE_SESSION,
        .summary = "Show what got faster or slower between two sessions or two times",
        .details =
                "It compares self cost, across rebuilds. A change is significant if it is beyond\n"
                "noise, allowing for the number of rows, and at least 1% of the total. Noise is\n"
                "the spread between the runs of record --repeat, or else that of sampling.\n"
                "BEFORE and AFTER are sessions, or ranges of time in -s or in your newest series.\n"
                "The cost of the earlier range is scaled to the length of the later.\n"
                "\n"
                "Examples:\n"
                "  hotline diff before after\n"
                "  hotline diff 3 4 --by line\n"
                "  hotline diff 02:00..02:10 03:15..03:25\n"
                "  hotline diff main.hot branch.hot --fail-above 5\n"
                "  hotline diff main.hot branch.hot --by module --format markdown\n"
                "  hotline diff before after --normalize -o change.svg\n",
        .options = { options, selection_options, filter_options },
        .fewest_operands = 2,
        .most_operands = 2,
        .run = run_diff,
};
