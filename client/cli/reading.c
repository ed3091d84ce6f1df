#include "client/cli/reading.h"

#include <assert.h>
#include <strings.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"
#include "lib/store/layout.h"
#include "lib/store/memory_measures.h"
#include "query/profile/stack_costs.h"
#include "query/profile/timeline.h"
#include "query/session/session_list.h"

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
        if (is_input)
                return error_set(err, -EINVAL, "%s is the session itself, and would be lost", path);
        return 0;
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

/* A session that is named twice is added once. */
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
        if (reference || !arguments_get(arguments, "session"))
                return add_place(selection, reference, err);

        vector_foreach(option, &arguments->options) {
                if (!text_equal(option->spec->name, "session"))
                        continue;

                int r = add_place(selection, option->value, err);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* A merge for a view leaves out waits and levels. So for a session that has either, the range
 * becomes a filter, as --time is. Returns 1 if it has become one. */
static int turn_range_into_filter(const struct selection *selection, struct filter *filter,
                                  struct error *err)
{
        _cleanup_(session_freep) struct session *head = NULL;
        struct time_range range = selection->range;

        int r = session_open_place(&selection->places.items[0], SESSION_HEAD, &head, err);
        if (r < 0)
                return r;

        struct time_range span = session_span(head);
        if (!(session_has_threads(head) || session_has_levels(head)) ||
            !session_covered_ns(head, range))
                return 0;

        filter->from_ns = range.since_ns - MIN(range.since_ns, span.since_ns);
        if (time_range_end(range) < span.until_ns)
                filter->until_ns = range.until_ns - span.since_ns;
        else
                filter->until_ns = filter->from_ns ? UINT64_MAX : 0; /* 0 is no filter at all */
        filter->is_by_clock = true;
        return 1;
}

/* Returns 1 if the selection is one file that can be read as it is, and 0 if it has to be merged.
 */
static int avoid_merge(const struct selection *selection, struct filter *filter, struct error *err)
{
        if (!selection_is_one_file(selection))
                return 0;
        if (!time_range_is_set(selection->range))
                return 1;

        /* SQL reads the tables, which a filter does not change. */
        if (selection->needs & NEEDS_DATABASE)
                return 0;
        return turn_range_into_filter(selection, filter, err);
}

int selection_open(struct selection *selection, struct filter *filter, struct session **out,
                   struct error *err)
{
        assert(selection->places.count > 0);

        if (time_range_is_set(selection->range) && filter->until_ns) {
                error_format(err, 0,
                             "--time counts from the start of a recording, and does not go with "
                             "times of day");
                return error_remedy(err, -EUSAGE, "Give the range in one of the two ways.");
        }

        int r = avoid_merge(selection, filter, err);
        if (r < 0)
                return r;
        if (r > 0)
                return session_open_place(&selection->places.items[0], SESSION_WHOLE, out, err);

        selection->needs |= (filter->cpus.count ? NEEDS_CPUS : 0) |
                            (measure_of_threads(filter->measure.name) ? NEEDS_WAITS : 0);
        if (filter_has_patterns(filter) || filter->is_mine)
                selection->needs &= ~NEEDS_NO_CALLERS;
        selection->boundaries_ns[0] = filter->from_ns;
        selection->boundaries_ns[1] = filter->until_ns;
        return merge_open(selection, SESSION_WHOLE, out, err);
}

/* A file outlives the words "2 h ago", and a script expects one session to give one answer. */
static bool shows_notes_now(const struct arguments *arguments)
{
        const char *format = arguments_get(arguments, "format") ?: "text";

        return !arguments_get(arguments, "output") && strcasecmp(format, "text") == 0;
}

/* The newest session of the store need not be the one that the user has just recorded. */
static int tell_age(struct reading *reading, const struct arguments *arguments)
{
        const uint64_t old_ns = 3600 * NS_PER_S;
        const struct session *session = reading->session;
        uint64_t ended_ns = session_span(session).until_ns, present_ns = clock_ns(CLOCK_REALTIME);
        uint64_t age_ns = present_ns - MIN(present_ns, ended_ns);
        bool has_later = store_last_start_ns() > ended_ns + NS_PER_S / 100;

        if (session_is_live(session) || (!has_later && age_ns < old_ns))
                return 0;

        struct trust *trust = &reading->profile->trust;
        const char *note = arena_printf(&trust->arena,
                                        "this is your newest stored session, which ended %s ago; "
                                        "what `record -o FILE` wrote needs -s FILE",
                                        format_duration(age_ns).text);
        if (!note)
                return -ENOMEM;
        if (shows_notes_now(arguments))
                return vector_push(&trust->notes, note);

        fprintf(stderr, "hotline: %s\n", note);
        return 0;
}

/* Replaces any that there is. */
static int build_profile(struct reading *reading, struct error *err)
{
        profile_free(take_pointer(reading->profile));

        int r = profile_new(reading->session, &reading->filter, &reading->profile, err);
        if (r < 0)
                return r;

        r = trust_note_own_code(&reading->profile->trust, reading->session, &reading->filter);
        if (r < 0)
                return r;

        return trust_name_debug_packages(&reading->profile->trust, reading->session);
}

static int let_command_choose(struct reading *reading, const struct arguments *arguments,
                              struct error *err)
{
        if (!reading->choose_measure)
                return 0;

        int r = reading->choose_measure(reading->session, &reading->filter.measure, err);
        if (r < 0)
                return r == -EINVAL ? -EUSAGE : r;

        return check_measure_splits(arguments, &reading->filter, err);
}

int reading_open(struct reading *reading, const struct arguments *arguments, const char *reference,
                 struct error *err)
{
        assert(!reading->session);

        int r = arguments_get_filter(arguments, &reading->filter, err);
        if (r < 0)
                return r;

        if (reading->ignores_measure)
                reading->filter.measure = (struct measure_request){ 0 };

        r = arguments_get_range(arguments, &reading->selection.range, err);
        if (r < 0)
                return r;

        r = arguments_get_places(arguments, reference, &reading->selection, err);
        if (r < 0)
                return r;

        r = selection_open(&reading->selection, &reading->filter, &reading->session, err);
        if (r < 0)
                return r;

        r = let_command_choose(reading, arguments, err);
        if (r < 0)
                return r;

        r = timeline_resolve_labels(reading->session, &reading->filter, err);
        if (r < 0)
                return r;

        r = build_profile(reading, err);
        if (r < 0)
                return r;

        bool is_default = !reference && !arguments_get(arguments, "session") &&
                          !time_range_is_set(reading->selection.range);
        return is_default ? tell_age(reading, arguments) : 0;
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

/* Looks again, after a change to the filter. */
static int look_up_again(struct reading *reading, const char *query, enum lookup_flags flags,
                         struct lookup *out, struct error *err)
{
        lookup_free(out);
        *err = (struct error){ 0 };

        int r = build_profile(reading, err);
        if (r < 0)
                return r;

        return lookup_find(reading->profile, query, flags, out, err);
}

/* A query may name a frame that --frames folds away. The reading then turns to all frames. */
static int look_up_unfolded(struct reading *reading, const char *query, enum lookup_flags flags,
                            struct lookup *out, struct error *err)
{
        int r = lookup_find(reading->profile, query, flags, out, err);
        bool has_nothing = r == -ENOENT || r == -EINVAL;
        bool may_fold =
                reading->filter.frames != FRAMES_ALL && session_has_scripts(reading->session);
        if (r == -ENOMEM || !may_fold ||
            !(has_nothing || lookup_may_be_folded(reading->profile, query, out)))
                return r;

        reading->filter.frames = FRAMES_ALL;
        return look_up_again(reading, query, flags, out, err);
}

static int keep_found(struct reading *reading, const struct lookup *lookup)
{
        struct hashmap *asked = &reading->filter.asked_functions;

        vector_foreach(id, &lookup->function_ids)
                if (hashmap_put(asked, *id, /* value= */ true) < 0)
                        return -ENOMEM;
        vector_foreach(location, &reading->session->locations)
                if (u32_vector_has(&lookup->file_ids, location->file_id) &&
                    hashmap_put(asked, location->function_id, /* value= */ true) < 0)
                        return -ENOMEM;
        return 0;
}

/* Under --mine, a query may name a library's function, to see which own code leads to it. That
 * function then stays. An expression is tried on the libraries only if no own function fits it. */
static int look_up_beside_own(struct reading *reading, const char *query, enum lookup_flags flags,
                              struct lookup *out, struct error *err)
{
        int r = lookup_find(reading->profile, query, flags, out, err);
        bool has_own = r == 0 || r == -ENOTUNIQ;
        if (r == -ENOMEM || (has_own && !out->is_by_pattern && !out->file_ids.count))
                return r;

        reading->filter.is_mine = false;
        r = build_profile(reading, err);
        if (r < 0)
                return r;

        lookup_free(out);
        *err = (struct error){ 0 };
        r = look_up_unfolded(reading, query, flags, out, err);
        reading->filter.is_mine = true;
        if (has_own && out->is_by_pattern)
                return look_up_again(reading, query, flags, out, err);
        if (r < 0)
                return r;

        r = keep_found(reading, out);
        if (r < 0)
                return r;

        return build_profile(reading, err);
}

static int add_notes(struct trust *trust, const string_vector *notes)
{
        vector_foreach(note, notes) {
                const char *copy = arena_strdup(&trust->arena, *note);
                if (!copy || vector_push(&trust->notes, copy) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int reading_look_up(struct reading *reading, const char *query, enum lookup_flags flags,
                    struct lookup *out, struct error *err)
{
        const size_t most_listed = 30;

        int r = reading->filter.is_mine ? look_up_beside_own(reading, query, flags, out, err)
                                        : look_up_unfolded(reading, query, flags, out, err);
        if (r == 0)
                return add_notes(&reading->profile->trust, &out->notes);
        if (r == -EINVAL)
                return -EUSAGE;
        if (r == -ENOMEM || out->candidates.count == 0)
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
