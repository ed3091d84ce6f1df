#include "client/cli/reading_options.h"

#include <strings.h>

#include "lib/base/clock.h"
#include "lib/base/parse.h"
#include "lib/store/memory_measures.h"
#include "query/profile/stack_costs.h"

static const struct choice time_kind_choices[] = {
        { .name = "cpu", .value = 0 },
        { .name = "wait", .value = 1 },
        { .name = "wall", .value = 2 },
        { 0 },
};

static const struct choice_set time_kinds = {
        .items = time_kind_choices,
        .refusal = "unknown kind of time",
};

static const struct choice measure_choices[] = {
        { .name = "cpu", .help = "time on a CPU; the default" },
        { .name = "wait", .help = "time that threads were blocked; needs record --threads" },
        { .name = "wall", .help = "all of the threads' time; needs record --threads" },
        { .name = MEASURE_TOUCHED, .help = "all pages, by who first touched them; needs --memory" },
        { .name = MEASURE_RESIDENT, .help = "those still held at the end" },
        { .name = MEASURE_RESIDENT_PEAK, .help = "those held at the peak" },
        { .name = MEASURE_ALLOCATED, .help = "all bytes that were asked for; needs --heap" },
        { .name = MEASURE_ALLOCATIONS, .help = "the number of those blocks" },
        { .name = MEASURE_SHORT_LIVED, .help = "the number that were freed within 1 ms" },
        { .name = MEASURE_LEAKED, .help = "the bytes that were not freed at the end" },
        { .name = MEASURE_HEAP_PEAK, .help = "those that were not freed at the peak" },
        { 0 },
};

static const struct choice_set measures = {
        .items = measure_choices,
        .heading = "Measures",
        .refusal = "unknown measure",
        .others = "the name of any of the session's events",
};

static const struct choice frame_choices[] = {
        { .name = "mixed",
          .value = FRAMES_MIXED,
          .help = "script frames, and native code that is not the interpreter's; the default" },
        { .name = "script", .value = FRAMES_SCRIPT, .help = "only script frames" },
        { .name = "native", .value = FRAMES_NATIVE, .help = "only native frames" },
        { .name = "all", .value = FRAMES_ALL, .help = "both, with the interpreter's own" },
        { 0 },
};

static const struct choice_set frame_sets = {
        .items = frame_choices,
        .heading = "Frames",
        .refusal = "unknown choice of frames",
};

static const struct choice frame_part_choices[] = {
        { .name = "function", .value = PART_FUNCTION },
        { .name = "file", .value = PART_FILE },
        { .name = "module", .value = PART_MODULE },
        { 0 },
};

static const struct choice_set frame_parts = {
        .items = frame_part_choices,
        .refusal = "cannot match a frame by",
};

static const struct choice output_format_choices[] = {
        { .name = "text", .value = OUTPUT_TEXT },
        { .name = "json", .value = OUTPUT_JSON },
        { .name = "csv", .value = OUTPUT_CSV },
        { 0 },
};

const struct choice_set output_formats = {
        .items = output_format_choices,
        .refusal = "unknown format",
        .hint = "`hotline export` has the formats of other tools.",
};

static const struct choice line_format_choices[] = {
        { .name = "text", .value = OUTPUT_TEXT },
        { .name = "json", .value = OUTPUT_JSON },
        { .name = "csv", .value = OUTPUT_CSV },
        { .name = "quickfix", .value = OUTPUT_QUICKFIX },
        { 0 },
};

static const struct choice_set line_formats = {
        .items = line_format_choices,
        .refusal = "unknown format",
        .hint = "`hotline export` has the formats of other tools.",
};

const struct option_spec session_options[] = {
        { .name = "session",
          .letter = 's',
          .kind = VALUE_SESSION,
          .help = "an id, a name or a file; by default your newest" },
        { 0 },
};

const struct option_spec selection_options[] = {
        { .name = "session",
          .letter = 's',
          .kind = VALUE_SESSION,
          .help = "an id, a name or a file (your newest); several are merged" },
        { .name = "since",
          .kind = VALUE_TIME,
          .help = "from this time on: 10m (ago), 03:15, '2026-12-25 03:15'" },
        { .name = "until",
          .kind = VALUE_TIME,
          .help = "up to this time; with either, -s is your newest series" },
        { 0 },
};

const struct option_spec filter_options[] = {
        { .name = "process",
          .kind = VALUE_TEXT,
          .value_name = "LIST",
          .help = "only these processes, by name or PID" },
        { .name = "thread",
          .kind = VALUE_TEXT,
          .value_name = "LIST",
          .help = "only these threads, by name or TID" },
        { .name = "module",
          .kind = VALUE_TEXT,
          .value_name = "LIST",
          .help = "only samples taken in these binaries" },
        { .name = "unit",
          .kind = VALUE_TEXT,
          .value_name = "LIST",
          .help = "only these systemd units" },
        { .name = "container",
          .kind = VALUE_TEXT,
          .value_name = "LIST",
          .help = "only these containers" },
        { .name = "host", .kind = VALUE_TEXT, .value_name = "LIST", .help = "only these machines" },
        { .name = "cpu",
          .kind = VALUE_TEXT,
          .value_name = "LIST",
          .help = "only these CPUs, as in 0-3,8" },
        { .name = "time",
          .kind = VALUE_TEXT,
          .value_name = "RANGE",
          .help = "only this part of the recording, as in 2s..5s" },
        { .name = "measure",
          .kind = VALUE_CHOICE,
          .value_name = "NAME",
          .choices = &measures,
          .help = "what to count" },
        { .name = "time-kind",
          .kind = VALUE_CHOICE,
          .value_name = "KIND",
          .choices = &time_kinds,
          .help = "another spelling of --measure" },
        { .name = "event", .kind = VALUE_TEXT, .help = "the same, for an event" },
        { .name = "frames",
          .kind = VALUE_CHOICE,
          .value_name = "WHICH",
          .choices = &frame_sets,
          .help = "what to show of a stack in R, Python or Octave" },
        { .name = "mine",
          .help = "only your own code; other cost goes to its nearest caller there" },
        { .name = "also-mine",
          .kind = VALUE_PATTERN,
          .help = "--mine, with matching frames taken as yours" },
        { .name = "not-mine",
          .kind = VALUE_PATTERN,
          .help = "--mine, without matching frames; this wins" },
        { .name = "no-inline", .help = "give inlined code to the function that holds it" },
        { .name = "full-names", .help = "do not shorten the names of functions" },
        { .name = "focus",
          .kind = VALUE_PATTERN,
          .help = "only stacks with a matching function, file or module" },
        { .name = "ignore",
          .kind = VALUE_PATTERN,
          .help = "drop stacks with one; this wins over --focus" },
        { .name = "hide",
          .kind = VALUE_PATTERN,
          .help = "drop matching frames; their cost goes to the caller" },
        { .name = "show", .kind = VALUE_PATTERN, .help = "drop all frames but the matching ones" },
        { .name = "match",
          .kind = VALUE_CHOICE_LIST,
          .choices = &frame_parts,
          .help = "what the patterns are tried on" },
        { 0 },
};

const struct option_spec format_options[] = {
        { .name = "format",
          .kind = VALUE_CHOICE,
          .value_name = "FORMAT",
          .choices = &output_formats },
        { 0 },
};

const struct option_spec line_format_options[] = {
        { .name = "format",
          .kind = VALUE_CHOICE,
          .value_name = "FORMAT",
          .choices = &line_formats },
        { 0 },
};

int check_measure_splits(const struct arguments *arguments, const struct filter *filter,
                         struct error *err)
{
        const struct measure *of_threads = measure_of_threads(filter->measure.name);
        bool is_memory = memory_kind_of_name(filter->measure.name ?: filter->measure.event);
        enum dimension by = arguments_get_choice(arguments, "by", BY_FUNCTION);

        if (!filter->cpus.count && !(by & BY_CPU))
                return 0;
        if (of_threads)
                return error_set(err, -EUSAGE,
                                 "%s cannot be split by CPU: a thread that waits is on none",
                                 of_threads->title);
        if (is_memory)
                return error_set(err, -EUSAGE,
                                 "memory cannot be split by CPU: its samples do not have one");
        return 0;
}

static int read_measure(const struct arguments *arguments, struct filter *filter, struct error *err)
{
        const char *name = arguments_get(arguments, "measure");
        const char *event = arguments_get(arguments, "event");
        int kind = arguments_get_choice(arguments, "time-kind", 0);
        enum dimension by = arguments_get_choice(arguments, "by", BY_FUNCTION);

        if (name && arguments_get(arguments, "time-kind"))
                return error_set(err, -EUSAGE, "give --measure or --time-kind, and not both");

        /* `--time-kind cpu` is the default measure, whatever that is. */
        if (kind)
                name = time_kind_choices[kind].name;

        const struct measure *of_threads = measure_of_threads(name);
        if (name && event && !of_threads && strcasecmp(name, "cpu") != 0)
                return error_set(err, -EUSAGE, "give --measure %s or --event %s, and not both",
                                 name, event);
        if (!of_threads && (by & BY_OBJECT)) {
                error_format(err, 0, "only a wait has an object");
                return error_remedy(err, -EUSAGE, "Add --measure wait.");
        }

        filter->measure = (struct measure_request){ .name = name, .event = event };
        filter->splits_waits = by & BY_KERNEL_WORK;
        return check_measure_splits(arguments, filter, err);
}

static int read_patterns(const struct arguments *arguments, struct filter *filter,
                         struct error *err)
{
        filter->matched_parts = arguments_get_choice(arguments, "match", 0);

        for (size_t i = 0; i < FRAME_FILTER_COUNT; i++) {
                const char *text = arguments_get(arguments, frame_filter_name(i));
                if (!text || !text[0])
                        continue;

                int r = pattern_compile(text, &filter->patterns[i], err);
                if (r < 0)
                        return as_usage(r);
        }
        return 0;
}

int arguments_get_filter(const struct arguments *arguments, struct filter *filter,
                         struct error *err)
{
        const char *cpus = arguments_get(arguments, "cpu");
        const char *range = arguments_get(arguments, "time");
        int r;

        filter->processes = arguments_get(arguments, "process");
        filter->threads = arguments_get(arguments, "thread");
        filter->modules = arguments_get(arguments, "module");
        filter->units = arguments_get(arguments, "unit");
        filter->containers = arguments_get(arguments, "container");
        filter->hosts = arguments_get(arguments, "host");
        filter->frames = arguments_get_choice(arguments, "frames", FRAMES_MIXED);
        filter->is_mine = arguments_get(arguments, "mine") ||
                          arguments_get(arguments, "also-mine") ||
                          arguments_get(arguments, "not-mine");
        filter->has_full_names = arguments_get(arguments, "full-names");
        filter->without_inlines = arguments_get(arguments, "no-inline");

        if (cpus) {
                r = parse_cpu_list(cpus, &filter->cpus, err);
                if (r < 0)
                        return as_usage(r);
        }

        r = read_measure(arguments, filter, err);
        if (r < 0)
                return r;

        if (range) {
                r = filter_parse_time(filter, range, err);
                if (r < 0)
                        return as_usage(r);
        }
        return read_patterns(arguments, filter, err);
}

enum output_format arguments_get_format(const struct arguments *arguments)
{
        return arguments_get_choice(arguments, "format", OUTPUT_TEXT);
}

int arguments_get_limit(const struct arguments *arguments, enum output_format format,
                        uint64_t text_default, uint64_t *out, struct error *err)
{
        *out = format == OUTPUT_TEXT || format == OUTPUT_QUICKFIX ? text_default : 0;
        return arguments_get_number(arguments, "limit", 0, UINT32_MAX, out, err);
}

int arguments_get_range(const struct arguments *arguments, struct time_range *out,
                        struct error *err)
{
        const char *since = arguments_get(arguments, "since");
        const char *until = arguments_get(arguments, "until");

        if (!since && !until)
                return 0;
        return as_usage(time_range_parse(since, until, clock_ns(CLOCK_REALTIME), out, err));
}
