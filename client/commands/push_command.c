#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/push/push_series.h"
#include "client/push/stop.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/session/session_list.h"

#define POLL_NS (500 * NS_PER_MS)
#define SEARCH_NS (10 * NS_PER_S)

static int get_duration(const struct arguments *arguments, const char *name, uint64_t lowest_ns,
                        uint64_t *out_ns, struct error *err)
{
        int r = arguments_get_duration(arguments, name, out_ns, err);
        if (r < 0)
                return r;

        if (*out_ns < lowest_ns)
                return error_set(err, -EUSAGE, "--%s must be at least %s", name,
                                 format_seconds((double)lowest_ns / NS_PER_S).text);
        return 0;
}

static int get_labels(const struct arguments *arguments, struct given_labels *labels,
                      struct error *err)
{
        const char *service = arguments_get(arguments, "service") ?: "hotline";

        int r = given_labels_set_service(labels, service, err);
        if (r < 0)
                return r;

        vector_foreach(option, &arguments->options) {
                if (!text_equal(option->spec->name, "label"))
                        continue;

                r = given_labels_add(labels, option->value, err);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int check_combination(const struct arguments *arguments, struct error *err)
{
        static const char *const not_with_follow[] = { "until", "retry", "again" };
        const char *address = arguments_get(arguments, "to");

        if (!address || !address[0]) {
                error_format(err, 0, "push needs the server's address");
                return error_remedy(err, -EUSAGE,
                                    "Give it with --to, as in --to http://localhost:4040.");
        }
        if (!arguments_get(arguments, "follow"))
                return 0;

        size_t sessions = 0;
        vector_foreach(option, &arguments->options)
                sessions += text_equal(option->spec->name, "session");
        if (sessions > 1)
                return error_set(err, -EUSAGE, "--follow takes one series");

        for (size_t i = 0; i < ARRAY_SIZE(not_with_follow); i++)
                if (arguments_get(arguments, not_with_follow[i]))
                        return error_set(err, -EUSAGE, "--%s does not go with --follow",
                                         not_with_follow[i]);
        return 0;
}

static int set_up(struct pusher *pusher, const struct arguments *arguments, struct error *err)
{
        const char *state = arguments_get(arguments, "state");
        struct server_options options = {
                .address = arguments_get(arguments, "to"),
                .tenant = arguments_get(arguments, "tenant"),
                .credentials_path = arguments_get(arguments, "credentials"),
                .ca_file = arguments_get(arguments, "ca-file"),
                .timeout_ns = 30 * NS_PER_S,
                .retry_ns = arguments_get(arguments, "follow") ? RETRY_FOR_EVER : 60 * NS_PER_S,
        };

        /* Grafana's graphs have no finer step by default. */
        pusher->slice_ns = 15 * NS_PER_S;
        pusher->sends_again = arguments_get(arguments, "again");

        int r = check_combination(arguments, err);
        if (r < 0)
                return r;

        r = arguments_get_range(arguments, &pusher->range, err);
        if (r < 0)
                return r;

        r = get_labels(arguments, &pusher->labels, err);
        if (r < 0)
                return r;

        r = get_duration(arguments, "slice", NS_PER_S, &pusher->slice_ns, err);
        if (r < 0)
                return r;

        r = get_duration(arguments, "timeout", NS_PER_MS, &options.timeout_ns, err);
        if (r < 0)
                return r;

        r = get_duration(arguments, "retry", /* lowest_ns= */ 0, &options.retry_ns, err);
        if (r < 0)
                return r;

        r = server_open(&pusher->server, &options, err);
        if (r < 0)
                return r;

        if (!state)
                return push_cursor_default_folder(&pusher->state_folder, err);
        pusher->state_folder = strdup(state);
        return pusher->state_folder ? 0 : error_no_memory(err);
}

static void write_summary(const struct pusher *pusher, bool is_finished)
{
        const struct push_counts *counts = &pusher->counts;

        if (counts->profiles)
                fprintf(stderr, "hotline: sent %s sample%s in %s profile%s to %s%s\n",
                        format_integer(counts->samples).text, counts->samples == 1 ? "" : "s",
                        format_integer(counts->profiles).text, counts->profiles == 1 ? "" : "s",
                        pusher->server.address,
                        counts->has_repeats ? ", beside those sent before" : "");
        else if (is_finished)
                fputs(counts->has_repeats
                              ? "hotline: all of it has been sent before; --again sends it again\n"
                              : "hotline: there are no finished samples to send\n",
                      stderr);
}

static int push_session(struct pusher *pusher, const struct session_place *place, struct error *err)
{
        _cleanup_(session_freep) struct session *session = NULL;

        int r = session_open_place(place, SESSION_WHOLE, &session, err);
        if (r < 0)
                return r;

        return pusher_send_session(pusher, session, err);
}

static int push_finished_parts(struct pusher *pusher, const struct session_place *place,
                               struct error *err)
{
        _cleanup_(push_series_close) struct push_series series = { 0 };

        /* A series has no folder of finished parts while its first part is being recorded. */
        if (access(place->path.text, F_OK) < 0 && errno == ENOENT)
                return 0;

        int r = push_series_open(&series, pusher, &place->path, err);
        if (r < 0)
                return r;

        return push_series_catch_up(&series, pusher, /* retries_refused= */ false, err);
}

/* A range with nothing in it is an error, as it is for a reader, unless other sessions may have it.
 */
static int check_coverage(const struct selection *selection, struct session_place *place,
                          struct error *err)
{
        _cleanup_(session_freep) struct session *head = NULL;
        struct selection one = {
                .places = { .items = place, .count = 1 },
                .range = selection->range,
        };

        int r = merge_open(&one, SESSION_HEAD, &head, err);
        if (r == 0 && place->is_series && session_is_live(head))
                fprintf(stderr,
                        "hotline: the part of session %u that is being recorded is left out; "
                        "it can be sent when it is finished\n",
                        head->row.number);
        if (r == -ENODATA && selection->places.count == 1)
                return r;

        /* Any other failure is reported when the session is sent. */
        log_ignored(r, err, "checking that %s covers the range", session_place_path(place));
        *err = (struct error){ 0 };
        return 0;
}

static int push_once(struct pusher *pusher, const struct arguments *arguments, struct error *err)
{
        _cleanup_(selection_free) struct selection selection = { .range = pusher->range };

        int r = arguments_get_places(arguments, /* reference= */ NULL, &selection, err);
        if (r < 0)
                return r;

        vector_foreach(place, &selection.places) {
                r = check_coverage(&selection, place, err);
                if (r < 0)
                        return r;

                r = place->is_series ? push_finished_parts(pusher, place, err)
                                     : push_session(pusher, place, err);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Returns 1 with the real path of the series' sealed parts, or 0 if there are none yet. */
static int find_folder(const char *reference, struct store_path *out, struct error *err)
{
        struct session_place place;
        struct stat status;

        int r = reference ? session_find_place(reference, &place, err)
                          : session_find_series(&place, err);
        if (r < 0)
                return r == -ENOENT ? 0 : r;
        if (!realpath(place.path.text, out->text) || stat(out->text, &status) < 0)
                return errno == ENOENT ? 0 : error_errno(err, "cannot open %s", place.path.text);
        if (S_ISDIR(status.st_mode) || !reference)
                return S_ISDIR(status.st_mode);

        error_format(err, 0, "'%s' is a session, and --follow needs a series", reference);
        return error_remedy(err, -EUSAGE,
                            "Leave out --follow, or record with `hotline start --keep`.");
}

static bool is_being_recorded(const struct push_series *series)
{
        struct session_place place;
        if (!push_series_is_open(series))
                return false;

        session_place_of_path(series->folder.text, &place);
        return session_place_is_being_recorded(&place);
}

/* Once a series has stopped, its name may come to stand for another. */
static int find_followed(struct push_series *series, struct pusher *pusher, const char *reference,
                         struct error *err)
{
        struct store_path folder;
        if (is_being_recorded(series))
                return 0;

        int r = find_folder(reference, &folder, err);
        if (r <= 0)
                return r;
        if (text_equal(folder.text, series->folder.text))
                return 0;

        if (push_series_is_open(series)) {
                r = push_series_catch_up(series, pusher, /* retries_refused= */ true, err);
                if (r < 0)
                        return r;
        }

        push_series_close(series);
        r = push_series_open(series, pusher, &folder, err);
        if (r < 0)
                return r;

        fprintf(stderr, "hotline: following %s, for %s\n", folder.text, pusher->server.address);
        return 0;
}

/* Goes on until it fails, or until a signal asks it to stop, which gives -EINTR. */
static int follow(struct pusher *pusher, const char *reference, struct error *err)
{
        _cleanup_(push_series_close) struct push_series series = { 0 };
        uint64_t searched_ns = 0;

        int r = find_followed(&series, pusher, reference, err);
        if (r < 0)
                return r;

        if (!push_series_is_open(&series))
                fprintf(stderr, "hotline: waiting for %s%s\n",
                        reference ? "the series " : "a series", reference ?: "");

        for (;;) {
                if (push_series_is_open(&series)) {
                        r = push_series_catch_up(&series, pusher, /* retries_refused= */ true, err);
                        if (r < 0)
                                return r;
                }
                if (!stop_sleep(POLL_NS))
                        return -EINTR;
                if (series.parts.count > 0 && now_ns() - searched_ns <= SEARCH_NS)
                        continue;

                searched_ns = now_ns();
                r = find_followed(&series, pusher, reference, err);
                if (r < 0)
                        return r;
        }
}

/* Turns the result of push_once() into that of the command. */
static int conclude(const struct pusher *pusher, int result, struct error *err)
{
        const struct push_counts *counts = &pusher->counts;
        bool is_finished = result == 0 && !counts->refused_profiles && !counts->unreadable_parts;

        write_summary(pusher, is_finished);
        if (is_finished || (result < 0 && result != -EINTR))
                return result;

        if (result == -EINTR)
                error_format(err, 0, "stopped before everything was sent");
        else if (counts->refused_profiles)
                error_format(err, 0, "%s of the samples could not be sent",
                             format_integer(counts->refused_samples).text);
        else
                error_format(err, 0, "%s of the parts could not be read",
                             format_integer(counts->unreadable_parts).text);
        return error_remedy(err, -EIO, "The same command sends only what is missing.");
}

static int run_push(const struct arguments *arguments, struct error *err)
{
        _cleanup_(pusher_free) struct pusher pusher = { 0 };
        int r = set_up(&pusher, arguments, err);
        if (r < 0)
                return r;

        stop_hold_signals();
        if (arguments_get(arguments, "follow")) {
                r = follow(&pusher, arguments_get(arguments, "session"), err);
                write_summary(&pusher, /* is_finished= */ false);
                return r == -EINTR ? 0 : r;
        }

        r = push_once(&pusher, arguments, err);
        return conclude(&pusher, r, err);
}

static const struct option_spec options[] = {
        { .name = "to",
          .kind = VALUE_TEXT,
          .value_name = "URL",
          .help = "Pyroscope's address; there is no default" },
        { .name = "session",
          .letter = 's',
          .kind = VALUE_SESSION,
          .help = "an id, a name or a file (your newest); several go in turn" },
        { .name = "follow", .help = "keep sending each part of a series as it is finished" },
        { .name = "service",
          .kind = VALUE_TEXT,
          .help = "the service's name in Grafana; hotline by default" },
        { .name = "label",
          .kind = VALUE_TEXT,
          .value_name = "KEY=VALUE",
          .help = "one more label; may be given several times" },
        { .name = "slice",
          .kind = VALUE_DURATION,
          .help = "the time that one profile covers; 15s by default" },
        { .name = "again", .help = "forget what has been sent, and send it again" },
        { .name = "state",
          .kind = VALUE_FOLDER,
          .value_name = "FOLDER",
          .help = "where to note what has been sent" },
        { 0 },
};

static const struct option_spec connection_options[] = {
        { .name = "credentials",
          .kind = VALUE_FILE,
          .help = "a file with user:password, or a bearer token" },
        { .name = "tenant",
          .kind = VALUE_TEXT,
          .value_name = "ID",
          .help = "for the header X-Scope-OrgID" },
        { .name = "ca-file",
          .kind = VALUE_FILE,
          .help = "trust these certificates and not the system's" },
        { .name = "timeout", .kind = VALUE_DURATION, .help = "for one request; 30s by default" },
        { .name = "retry",
          .kind = VALUE_DURATION,
          .help = "how long to keep trying one profile; 1m by default" },
        { 0 },
};

const struct command push_command = {
        .name = "push",
        .summary = "Send a session or a series to Grafana Pyroscope",
        .details =
                "Profiles are labelled by host, unit, container and process. What the server has\n"
                "accepted is noted in ~/.local/state/hotline, and is not sent twice.\n"
                "\n"
                "Examples:\n"
                "  hotline push --to http://localhost:4040\n"
                "  hotline push --to http://localhost:4040 -s always-on --since 10m\n"
                "  hotline push --to https://profiles.example.com --credentials token --follow\n",
        .options = { options, selection_options, connection_options },
        .run = run_push,
};
