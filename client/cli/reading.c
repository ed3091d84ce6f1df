#include "client/cli/reading.h"

#include <strings.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"
#include "query/profile/timeline.h"
#include "query/session/session_list.h"

const struct option_spec session_options[] = {
        { "session", 's', "SESSION", "an id, a name or a file; by default your newest" },
        { 0 },
};

const struct option_spec selection_options[] = {
        { "session", 's', "SESSION", "an id, a name or a file (your newest); several are merged" },
        { "since", 0, "TIME", "from this time on: 10m (ago), 03:15, '2026-12-25 03:15'" },
        { "until", 0, "TIME", "up to this time; with either, -s is your newest series" },
        { 0 },
};

const struct option_spec filter_options[] = {
        { "process", 0, "LIST", "only these processes, by name or PID" },
        { "thread", 0, "LIST", "only these threads, by name or TID" },
        { "module", 0, "LIST", "only samples taken in these binaries" },
        { "unit", 0, "LIST", "only these systemd units" },
        { "container", 0, "LIST", "only these containers" },
        { "host", 0, "LIST", "only these machines" },
        { "cpu", 0, "LIST", "only these CPUs, as in 0-3,8" },
        { "time", 0, "RANGE", "only this part of the recording, as in 2s..5s" },
        { "time-kind", 0, "KIND", "cpu, wait or wall; the last two need record --threads" },
        { "event", 0, "NAME", "count this event and not the first" },
        { "no-inline", 0, NULL, "give inlined code to the function that holds it" },
        { "focus", 0, "RE", "only stacks with a matching function, file or module" },
        { "ignore", 0, "RE", "drop stacks with one; this wins over --focus" },
        { "hide", 0, "RE", "drop matching frames; their cost goes to the caller" },
        { "show", 0, "RE", "drop all frames but the matching ones" },
        { 0 },
};

const struct option_spec format_options[] = {
        { "format", 0, "FORMAT", "text, json or csv" },
        { 0 },
};

static int get_time_kind(const struct arguments *arguments, struct filter *filter,
                         struct error *err)
{
        const char *name = arguments_get(arguments, "time-kind") ?: "cpu";
        enum time_kind kind = 0;

        while (kind < TIME_KIND_COUNT && strcasecmp(name, time_kind_name(kind)) != 0)
                kind++;
        if (kind == TIME_KIND_COUNT) {
                error_format(err, 0, "unknown kind of time '%s'", name);
                return error_remedy(err, -EUSAGE, "Use cpu, wait or wall.");
        }

        const char *by = arguments_get(arguments, "by");
        if (kind != TIME_CPU && (filter->cpus.count || (by && strcasestr(by, "cpu"))))
                return error_set(err, -EUSAGE,
                                 "%s cannot be split by CPU: a thread that waits is on none",
                                 time_kind_title(kind));

        filter->time_kind = kind;
        return 0;
}

int arguments_get_filter(const struct arguments *arguments, struct filter *filter,
                         struct error *err)
{
        static const char *const patterns[] = { [FILTER_FOCUS] = "focus",
                                                [FILTER_IGNORE] = "ignore",
                                                [FILTER_HIDE] = "hide",
                                                [FILTER_SHOW] = "show" };
        const char *cpus = arguments_get(arguments, "cpu"),
                   *range = arguments_get(arguments, "time");

        filter->processes = arguments_get(arguments, "process");
        filter->threads = arguments_get(arguments, "thread");
        filter->modules = arguments_get(arguments, "module");
        filter->units = arguments_get(arguments, "unit");
        filter->containers = arguments_get(arguments, "container");
        filter->hosts = arguments_get(arguments, "host");
        filter->event = arguments_get(arguments, "event");
        filter->without_inlines = arguments_get(arguments, "no-inline");

        int r = cpus ? parse_cpu_list(cpus, &filter->cpus, err) : 0;
        if (r == 0)
                r = get_time_kind(arguments, filter, err);
        if (r == 0 && range)
                r = filter_parse_time(filter, range, err);
        for (size_t i = 0; i < FRAME_FILTER_COUNT && r == 0; i++) {
                const char *text = arguments_get(arguments, patterns[i]);
                if (text && text[0])
                        r = pattern_compile(text, &filter->patterns[i], err);
        }
        return as_usage(r);
}

int arguments_get_format(const struct arguments *arguments, enum output_format *out,
                         struct error *err)
{
        static const char *const names[] = {
                [OUTPUT_TEXT] = "text", [OUTPUT_JSON] = "json", [OUTPUT_CSV] = "csv"
        };
        const char *name = arguments_get(arguments, "format") ?: "text";

        for (size_t i = 0; i < ARRAY_SIZE(names); i++)
                if (strcasecmp(name, names[i]) == 0) {
                        *out = i;
                        return 0;
                }

        error_format(err, 0, "unknown format '%s'", name);
        return error_remedy(
                err, -EUSAGE,
                "Use text, json or csv. `hotline export` has the formats of other tools.");
}

int arguments_get_limit(const struct arguments *arguments, enum output_format format,
                        uint64_t text_default, uint64_t *out, struct error *err)
{
        *out = format == OUTPUT_TEXT ? text_default : 0;
        return arguments_get_number(arguments, "limit", 0, UINT32_MAX, out, err);
}

int arguments_get_percent(const struct arguments *arguments, const char *name, double *out,
                          struct error *err)
{
        const char *text = arguments_get(arguments, name);
        if (!text)
                return 0;

        char *end;
        double value = strtod(text, &end);
        if (end == text || end != text + strspn(text, "0123456789.") || end[*end == '%'])
                return error_set(err, -EUSAGE,
                                 "--%s takes a percentage such as 5 or 0.5, and not '%s'", name,
                                 text);

        *out = value;
        return 0;
}

static bool is_same_file(const struct stat *file, const char *path)
{
        struct stat other;
        return stat(path, &other) == 0 && file->st_dev == other.st_dev &&
               file->st_ino == other.st_ino;
}

int check_output_spares_session(const char *path, const struct session *session, struct error *err)
{
        struct stat output;
        if (stat(path, &output) < 0)
                return 0;

        bool is_input = !session->origin.inputs && is_same_file(&output, session->path);
        vector_foreach(input, &session->origin.paths)
                is_input |= is_same_file(&output, *input);
        return is_input ? error_set(err, -EINVAL, "%s is the session itself, and would be lost",
                                    path)
                        : 0;
}

int arguments_get_range(const struct arguments *arguments, struct time_range *out,
                        struct error *err)
{
        const char *since = arguments_get(arguments, "since"),
                   *until = arguments_get(arguments, "until");

        return since || until ? as_usage(time_range_parse(since, until, clock_ns(CLOCK_REALTIME),
                                                          out, err))
                              : 0;
}

static int add_place(struct selection *selection, const char *reference, struct error *err)
{
        struct session_place place;

        int r = !reference && time_range_is_set(selection->range)
                        ? session_find_series(&place, err)
                        : session_find_place(reference, &place, err);
        if (r < 0)
                return r;

        struct stat file;
        bool exists = stat(session_place_path(&place), &file) == 0;
        vector_foreach(other, &selection->places)
                if (exists && is_same_file(&file, session_place_path(other)))
                        return 0;
        return vector_push(&selection->places, place);
}

int arguments_get_places(const struct arguments *arguments, const char *reference,
                         struct selection *selection, struct error *err)
{
        int r = 0;

        vector_foreach(option, &arguments->options)
                if (r == 0 && !reference && text_equal(option->name, "session"))
                        r = add_place(selection, option->value, err);
        return r < 0 || selection->places.count ? r : add_place(selection, reference, err);
}

/* Waits cannot be cut, so a range of a session that has them is a filter, as --time is. Returns 1
 * if it has become that. */
static int turn_range_into_filter(const struct selection *selection, struct filter *filter,
                                  struct error *err)
{
        _cleanup_(session_freep) struct session *head = NULL;
        struct time_range range = selection->range;

        int r = session_open_place(&selection->places.items[0], SESSION_HEAD, &head, err);
        if (r < 0)
                return r;

        struct time_range span = session_span(head);
        if (head->row.lost_switches == NOT_MEASURED || !session_covered_ns(head, range))
                return 0;

        filter->from_ns = range.since_ns - MIN(range.since_ns, span.since_ns);
        filter->until_ns = time_range_end(range) < span.until_ns ? range.until_ns - span.since_ns
                           : filter->from_ns                     ? UINT64_MAX
                                                                 : 0;
        filter->is_by_clock = true;
        return 1;
}

int selection_open(struct selection *selection, struct filter *filter, struct session **out,
                   struct error *err)
{
        bool has_range = time_range_is_set(selection->range);

        if (has_range && filter->until_ns) {
                error_format(err, 0,
                             "--time counts from the start of a recording, and does not go with "
                             "times of day");
                return error_remedy(err, -EUSAGE, "Give the range in one of the two ways.");
        }

        if (selection_is_one_file(selection)) {
                int r = !has_range ? 1
                        : selection->needs & NEEDS_DATABASE
                                ? 0
                                : turn_range_into_filter(selection, filter, err);
                if (r != 0)
                        return r < 0 ? r
                                     : session_open_place(&selection->places.items[0],
                                                          SESSION_WHOLE, out, err);
        }

        selection->needs |= (filter->cpus.count ? NEEDS_CPUS : 0) |
                            (filter->time_kind != TIME_CPU ? NEEDS_WAITS : 0);
        for (size_t i = 0; i < FRAME_FILTER_COUNT; i++)
                if (filter->patterns[i])
                        selection->needs &= ~NEEDS_NO_CALLERS;
        selection->boundaries_ns[0] = filter->from_ns;
        selection->boundaries_ns[1] = filter->until_ns;
        return merge_open(selection, SESSION_WHOLE, out, err);
}

int reading_open(struct reading *reading, const struct arguments *arguments, const char *reference,
                 struct error *err)
{
        int r = arguments_get_filter(arguments, &reading->filter, err)
                        ?: arguments_get_range(arguments, &reading->selection.range, err);
        if (r == 0)
                r = arguments_get_places(arguments, reference, &reading->selection, err);
        if (r == 0)
                r = selection_open(&reading->selection, &reading->filter, &reading->session, err);
        if (r == 0)
                r = timeline_resolve_labels(reading->session, &reading->filter, err);
        return r < 0 ? r : profile_new(reading->session, &reading->filter, &reading->profile, err);
}

void reading_free(struct reading *reading)
{
        selection_free(&reading->selection);
        profile_free(reading->profile);
        session_free(reading->session);
        filter_free(&reading->filter);
}

struct terminal terminal_open_for(enum output_format format)
{
        return format == OUTPUT_TEXT ? terminal_open_paged() : terminal_of(stdout);
}

int reading_look_up(const struct reading *reading, const char *query, enum lookup_scope scope,
                    struct lookup *out, struct error *err)
{
        const size_t most_listed = 30;

        int r = lookup_find(reading->profile, query, scope, out, err);
        if (r == -EINVAL)
                return -EUSAGE;
        if (r == 0 || r == -ENOMEM || out->candidates.count == 0)
                return r;

        struct terminal terminal = { .file = stderr };
        error_print(err, r);
        for (size_t i = 0; i < MIN(out->candidates.count, most_listed); i++)
                terminal_line(&terminal, STYLE_PLAIN, "    %s", out->candidates.items[i]);
        if (out->candidates.count > most_listed)
                terminal_line(&terminal, STYLE_PLAIN, "    and %zu more",
                              out->candidates.count - most_listed);
        return EXIT_FAILURE;
}
