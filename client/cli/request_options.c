#include "client/cli/request_options.h"

#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/pattern.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/control/events.h"
#include "query/session/caller.h"

enum {
        SYSTEM_DURATION_S = 20
};

static struct choice get_unwind_method(size_t index)
{
        static const char *const help[] = {
                [UNWIND_COPY] = "in the daemon",
                [UNWIND_FP] = "frame pointers",
        };

        return (struct choice){
                .name = unwind_method_name(index),
                .value = (int)index,
                .help = index < ARRAY_SIZE(help) ? help[index] : NULL,
        };
}

const struct choice_set unwind_methods = {
        .get = get_unwind_method,
        .refusal = "unknown way to unwind",
};

static struct choice get_event_type(size_t index)
{
        return (struct choice){ .name = event_type_name(index) };
}

static const struct choice_set event_types = {
        .get = get_event_type,
        .heading = "Events",
        .others = "raw codes such as r01c2",
};

static const struct choice_set counting_methods = {
        .items =
                (const struct choice[]){
                        { .name = "probe", .value = false },
                        { .name = "patch", .value = true, .help = "far cheaper, in a command" },
                        { 0 },
                },
        .refusal = "unknown way to count",
};

const struct option_spec target_options[] = {
        { .name = "pid",
          .letter = 'p',
          .kind = VALUE_PROCESS_LIST,
          .help = "attach to running processes; several with commas" },
        { .name = "children", .help = "with -p: also the descendants that exist already" },
        { .name = "all",
          .letter = 'a',
          .help = "everything on every CPU, for 20 s unless -d is given" },
        { .name = "unit", .letter = 'u', .kind = VALUE_UNIT, .help = "a systemd unit" },
        { .name = "cgroup",
          .kind = VALUE_FOLDER,
          .value_name = "PATH",
          .help = "a cgroup, such as a container's" },
        { 0 },
};

const struct option_spec sampling_options[] = {
        { .name = "duration",
          .letter = 'd',
          .kind = VALUE_DURATION,
          .help = "stop after 20, 20s, 500ms, 1.5m, 1m30s or 2h" },
        { .name = "delay",
          .kind = VALUE_DURATION,
          .help = "begin sampling, and -d, after this long" },
        { .name = "paused", .help = "begin sampling at `hotline resume`" },
        { .name = "frequency",
          .letter = 'F',
          .kind = VALUE_NUMBER,
          .value_name = "HZ",
          .help = "about this many samples a second on a busy CPU (997)" },
        { .name = "event",
          .letter = 'e',
          .kind = VALUE_CHOICE_LIST,
          .choices = &event_types,
          .help = "cycles,instructions, or cpu-clock without a PMU" },
        { .name = "cpu",
          .letter = 'C',
          .kind = VALUE_TEXT,
          .value_name = "LIST",
          .help = "only these CPUs, as in 0-3,8" },
        { .name = "name",
          .kind = VALUE_TEXT,
          .help = "a name to use in place of the session's id" },
        { .name = "output",
          .letter = 'o',
          .kind = VALUE_FILE,
          .help = "save the session as FILE, and not in the store" },
        { .name = "unwind", .kind = VALUE_CHOICE, .value_name = "HOW", .choices = &unwind_methods },
        { .name = "threads", .help = "also record waits and wake-ups, for `hotline threads`" },
        { .name = "memory", .help = "also sample resident pages, for `hotline memory`" },
        { .name = "heap", .help = "also sample allocations and find leaks, in a command" },
        { .name = "heap-every",
          .kind = VALUE_SIZE,
          .help = "--heap, once in this many bytes (64K); 1 is exact" },
        { .name = "count",
          .kind = VALUE_PATTERN,
          .help = "count every call of the functions that match" },
        { .name = "count-by",
          .kind = VALUE_CHOICE,
          .value_name = "HOW",
          .choices = &counting_methods },
        { .name = "count-all", .help = "count every call of your own code, by patch" },
        { .name = "count-lines",
          .kind = VALUE_PATTERN,
          .help = "as --count, with their lines and branches" },
        { .name = "count-for",
          .kind = VALUE_DURATION,
          .help = "stop counting after this long, and go on sampling" },
        { .name = "max-slowdown",
          .kind = VALUE_TEXT,
          .value_name = "X",
          .help = "stop counting once that slows the target more than X times" },
        { .name = "no-scripts", .help = "do not read the stacks of R, Python and Octave" },
        { .name = "source-dir",
          .kind = VALUE_FOLDER,
          .help = "where relative or moved source is; may be repeated" },
        { .name = "no-source", .help = "store no source text or code bytes" },
        { 0 },
};

const struct option_spec series_options[] = {
        { .name = "keep",
          .kind = VALUE_DURATION,
          .help = "go on until stopped, and keep the last 24h, say" },
        { .name = "keep-size", .kind = VALUE_SIZE, .help = "and no more than this on disk (2G)" },
        { .name = "rotate",
          .kind = VALUE_DURATION,
          .help = "the length of each of its files (15m for a day)" },
        { 0 },
};

static int choose_mode(struct record_request *request, const struct arguments *arguments,
                       struct error *err)
{
        const struct {
                bool is_given;
                const char *mode;
        } kinds[] = {
                { .is_given = arguments->operand_count > 0, .mode = "launch" },
                { .is_given = arguments_get(arguments, "pid"), .mode = "attach" },
                { .is_given = arguments_get(arguments, "all"), .mode = "system" },
                { .is_given = arguments_get(arguments, "unit"), .mode = "cgroup" },
                { .is_given = arguments_get(arguments, "cgroup"), .mode = "cgroup" },
        };
        size_t given = 0;

        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
                if (kinds[i].is_given) {
                        request->mode = kinds[i].mode;
                        given++;
                }
        if (given == 1)
                return 0;

        error_format(err, 0, given ? "there can be only one kind of target" : "say what to record");
        return error_remedy(err, -EUSAGE, "Give one of %s-p PID, -a, -u UNIT and --cgroup PATH.",
                            arguments->command->operand_kind == VALUE_COMMAND_LINE ? "-- COMMAND, "
                                                                                   : "");
}

static int check_pattern(const char *text, struct error *err)
{
        _cleanup_(pattern_freep) regex_t *pattern = NULL;

        if (text && !text[0])
                return error_set(err, -EINVAL, "the pattern of what to count is empty");
        return text ? pattern_compile(text, &pattern, err) : 0;
}

/* `what` names it in the message. Leaves `*out_ns` alone if the option was not given. */
static int read_positive_duration(const struct arguments *arguments, const char *name,
                                  const char *what, uint64_t *out_ns, struct error *err)
{
        int r = arguments_get_duration(arguments, name, out_ns, err);
        if (r < 0)
                return r;

        if (arguments_get(arguments, name) && *out_ns == 0)
                return error_set(err, -EINVAL, "%s must be above zero", what);
        return 0;
}

static int read_max_slowdown(struct record_request *request, const struct arguments *arguments,
                             struct error *err)
{
        const double highest = 1000;
        const char *text = arguments_get(arguments, "max-slowdown");
        if (!text)
                return 0;

        char *end;
        double factor = strtod(text, &end);
        end += *end == 'x' || *end == 'X';
        if (end[strspn(end, " ")] || !(factor >= 1 && factor <= highest))
                return error_set(
                        err, -EINVAL,
                        "--max-slowdown takes a factor from 1 to %g, as in 1.5 or 2x, and not '%s'",
                        highest, text);

        request->max_slowdown_pct = (uint32_t)lround(100 * factor);
        return 0;
}

static int read_counting(struct record_request *request, const struct arguments *arguments,
                         struct error *err)
{
        request->count_calls = arguments_get(arguments, "count");
        request->count_lines = arguments_get(arguments, "count-lines");
        request->counts_all = arguments_get(arguments, "count-all") != NULL;
        request->counts_by_patch = arguments_get_choice(arguments, "count-by", request->counts_all);

        if (request->counts_all && request->count_calls)
                return error_set(err, -EINVAL, "give either --count or --count-all");
        if (request->counts_all)
                request->count_calls = ".";
        if (arguments_get(arguments, "count-by") && !record_request_counts(request))
                return error_set(err, -EINVAL, "--count-by needs --count");

        int r = check_pattern(request->count_calls, err);
        if (r < 0)
                return r;

        r = check_pattern(request->count_lines, err);
        if (r < 0)
                return r;

        r = read_max_slowdown(request, arguments, err);
        if (r < 0)
                return r;

        return read_positive_duration(arguments, "count-for", "the time to count for",
                                      &request->count_for_ns, err);
}

/* Returns 0 for what is no duration with a unit. A bare number is seconds elsewhere, and `--keep
 * 24` would lose a day's samples to that. */
static uint64_t parse_seconds_with_unit(const char *text)
{
        bool has_unit = text[strspn(text, "0123456789. ")];
        struct error ignored = { 0 };
        uint64_t seconds, ns;

        if (quantity_parse(text, &quantity_age, &seconds) >= 0)
                return seconds;
        if (!has_unit)
                return 0;

        int r = parse_duration(text, &ns, &ignored);
        log_ignored(r, &ignored, "reading a duration");
        return r < 0 ? 0 : ns / NS_PER_S;
}

static int read_seconds(const struct arguments *arguments, const char *name, uint32_t *out,
                        struct error *err)
{
        const char *text = arguments_get(arguments, name);
        if (!text)
                return 0;

        uint64_t seconds = parse_seconds_with_unit(text);
        if (seconds == 0)
                return error_set(err, -EINVAL,
                                 "--%s takes a second or more, with its unit, as in 15m, 24h or "
                                 "7d, and not '%s'",
                                 name, text);

        *out = MIN(seconds, UINT32_MAX);
        return 0;
}

static int read_series(struct record_request *request, const struct arguments *arguments,
                       struct error *err)
{
        const char *size = arguments_get(arguments, "keep-size");

        if (size && (quantity_parse(size, &quantity_size, &request->keep_bytes) < 0 ||
                     !request->keep_bytes))
                return error_set(err, -EINVAL, "--keep-size takes %s, and not '%s'",
                                 quantity_size.description, size);

        int r = read_seconds(arguments, "keep", &request->keep_s, err);
        if (r < 0)
                return r;

        return read_seconds(arguments, "rotate", &request->rotate_s, err);
}

static int read_memory(struct record_request *request, const struct arguments *arguments,
                       struct error *err)
{
        const char *every = arguments_get(arguments, "heap-every");

        request->samples_pages = arguments_get(arguments, "memory") != NULL;
        request->heap_every = arguments_get(arguments, "heap") ? DEFAULT_HEAP_EVERY : 0;
        if (!every)
                return 0;

        bool is_valid = quantity_parse(every, &quantity_count, &request->heap_every) == 0 ||
                        quantity_parse(every, &quantity_size, &request->heap_every) == 0;
        if (!is_valid || !request->heap_every)
                return error_set(err, -EINVAL,
                                 "--heap-every takes a number of bytes from 1 up, such as 4096 or "
                                 "512K, and not '%s'",
                                 every);
        return 0;
}

static int read_frequency(struct record_request *request, const struct arguments *arguments,
                          struct error *err)
{
        const char *text = arguments_get(arguments, "frequency");
        uint64_t rate;
        if (!text)
                return 0;

        if (quantity_parse(text, &quantity_rate, &rate) < 0 || rate < 1 || rate > HIGHEST_FREQUENCY)
                return error_set(err, -EINVAL,
                                 "--frequency takes a rate from 1 to %d, such as 99, 99Hz or 1k, "
                                 "and not '%s'",
                                 HIGHEST_FREQUENCY, text);

        request->frequency = rate;
        return 0;
}

/* People count -d and --count-for from the end of a delay, and the daemon from the start. */
static int read_delay(struct record_request *request, const struct arguments *arguments,
                      struct error *err)
{
        bool is_paused = arguments_get(arguments, "paused");
        if (is_paused && arguments_get(arguments, "delay"))
                return error_set(err, -EINVAL, "give either --delay or --paused");

        int r = arguments_get_duration(arguments, "delay", &request->delay_ns, err);
        if (r < 0)
                return r;

        request->starts_paused = is_paused || request->delay_ns;
        if (request->duration_ns)
                request->duration_ns = MIN(request->duration_ns + request->delay_ns, INT64_MAX);
        if (request->count_for_ns)
                request->count_for_ns = MIN(request->count_for_ns + request->delay_ns, INT64_MAX);
        return 0;
}

static int read_settings(struct record_request *request, const struct arguments *arguments,
                         struct error *err)
{
        request->name = arguments_get(arguments, "name");
        request->events = arguments_get(arguments, "event");
        request->cpus = arguments_get(arguments, "cpu");
        request->unwind =
                unwind_method_name(arguments_get_choice(arguments, "unwind", UNWIND_AUTO));
        request->stores_source = !arguments_get(arguments, "no-source");
        request->reads_scripts = !arguments_get(arguments, "no-scripts");
        request->follows_threads = arguments_get(arguments, "threads") != NULL;
        request->includes_children = arguments_get(arguments, "children") != NULL;
        request->owner = caller_get().uid;
        request->owner_group = caller_get().gid;

        int r = read_frequency(request, arguments, err);
        if (r < 0)
                return r;

        if (text_equal(request->mode, "system") && !arguments_get(arguments, "keep"))
                request->duration_ns = SYSTEM_DURATION_S * NS_PER_S;
        r = read_positive_duration(arguments, "duration", "the duration", &request->duration_ns,
                                   err);
        if (r < 0)
                return r;

        r = read_counting(request, arguments, err);
        if (r < 0)
                return r;

        r = read_delay(request, arguments, err);
        if (r < 0)
                return r;

        r = read_memory(request, arguments, err);
        if (r < 0)
                return r;

        r = read_series(request, arguments, err);
        if (r < 0)
                return r;

        return record_request_check(request, err);
}

int request_options_read(struct record_request *request, const struct arguments *arguments,
                         struct error *err)
{
        int r = choose_mode(request, arguments, err);
        if (r < 0)
                return r;

        return as_usage(read_settings(request, arguments, err));
}
