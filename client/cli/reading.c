#include "client/cli/reading.h"

#include <assert.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "lib/store/layout.h"
#include "query/profile/stack_costs.h"
#include "query/profile/timeline.h"
#include "query/session/session_list.h"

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
