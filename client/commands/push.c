#include "client/caller.h"
#include "client/commands/commands.h"
#include "client/push/series.h"
#include "client/push/stop.h"
#include "client/reading.h"
#include "client/render/numbers.h"
#include "client/session_list.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"

#define POLL_NS (500 * NS_PER_MS)
#define SEARCH_NS (10 * NS_PER_S)

static int get_duration(const struct arguments *arguments, const char *name, uint64_t lowest_ns,
                        uint64_t *out, struct error *err)
{
        const char *text = arguments_get(arguments, name);

        int r = text ? as_usage(parse_duration(text, out, err)) : 0;
        if (r == 0 && *out < lowest_ns)
                return error_set(err, -EUSAGE, "--%s must be at least %s", name,
                                 format_seconds((double)lowest_ns / NS_PER_S).text);
        return r;
}

static int get_labels(const struct arguments *arguments, struct given_labels *labels,
                      struct error *err)
{
        int r = given_labels_set_service(labels, arguments_get(arguments, "service") ?: "hotline",
                                         err);

        vector_foreach(option, &arguments->options)
                if (r == 0 && text_equal(option->name, "label"))
                        r = given_labels_add(labels, option->value, err);
        return r;
}

static int check_combination(const struct arguments *arguments, struct error *err)
{
        static const char *const not_with_follow[] = { "until", "retry", "again" };

        if (!(arguments_get(arguments, "to") ?: "")[0]) {
                error_format(err, 0, "push needs the server's address");
                return error_remedy(err, -EUSAGE,
                                    "Give it with --to, as in --to http://localhost:4040.");
        }
        for (size_t i = 0; i < ARRAY_SIZE(not_with_follow); i++)
                if (arguments_get(arguments, "follow") &&
                    arguments_get(arguments, not_with_follow[i]))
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
        pusher->until_ns = UINT64_MAX;
        pusher->sends_again = arguments_get(arguments, "again");

        int r = check_combination(arguments, err);
        if (r == 0)
                r = get_labels(arguments, &pusher->labels, err);
        if (r == 0)
                r = get_duration(arguments, "slice", NS_PER_S, &pusher->slice_ns, err);
        if (r == 0)
                r = get_duration(arguments, "timeout", NS_PER_MS, &options.timeout_ns, err);
        if (r == 0)
                r = get_duration(arguments, "retry", 0, &options.retry_ns, err);
        if (r == 0)
                r = server_open(&pusher->server, &options, err);
        if (r < 0)
                return r;

        if (!state)
                return push_cursor_default_folder(&pusher->state_folder, err);
        pusher->state_folder = strdup(state);
        return pusher->state_folder ? 0 : error_no_memory(err);
}

/* Returns 1 for a series, and 0 for a session. */
static int find_source(const char *reference, struct store_path *out, struct error *err)
{
        struct stat status;

        _cleanup_(session_freep) struct session *head = NULL;
        bool is_series = reference && stat(reference, &status) == 0 && S_ISDIR(status.st_mode);

        int r = is_series ? 0 : session_find(reference, SESSION_HEAD, &head, err);
        if (r < 0)
                return r;
        text_copy(out->text, sizeof(out->text), is_series ? reference : head->path);
        return is_series;
}

static int push_once(struct pusher *pusher, const char *reference, struct error *err)
{
        _cleanup_(series_push_close) struct series_push series = { 0 };
        _cleanup_(session_freep) struct session *session = NULL;
        struct store_path path;

        int r = find_source(reference, &path, err);
        if (r < 0)
                return r;
        if (r > 0)
                return series_push_open(&series, pusher, &path, err)
                               ?: series_push_catch_up(&series, pusher, false, err);
        return session_open(path.text, SESSION_WHOLE, &session, err)
                       ?: pusher_send_session(pusher, session, err);
}

/* A name may come to stand for another series. Returns 1 if there is one to follow. */
static int find_followed(struct series_push *series, const struct pusher *pusher,
                         const char *reference, struct error *err)
{
        struct store_path path, real;

        int r = find_source(reference, &path, err);
        if (r == -ENOENT || (r >= 0 && !realpath(path.text, real.text)) || (r == 0 && !reference))
                return series->cursor.path != NULL;
        if (r == 0) {
                error_format(err, 0, "'%s' is a session, and --follow needs a series", reference);
                return error_remedy(err, -EUSAGE,
                                    "Leave out --follow, or record with `hotline start --keep`.");
        }
        if (r < 0 || text_equal(real.text, series->folder.text))
                return r;

        series_push_close(series);
        r = series_push_open(series, pusher, &real, err);
        if (r < 0)
                return r;
        fprintf(stderr, "hotline: following %s, for %s\n", real.text, pusher->server.address);
        return 1;
}

static int follow(struct pusher *pusher, const char *reference, struct error *err)
{
        _cleanup_(series_push_close) struct series_push series = { 0 };
        uint64_t found_ns = 0;

        int r = find_followed(&series, pusher, reference, err);
        if (r == 0)
                fprintf(stderr, "hotline: waiting for %s%s\n",
                        reference ? "the series " : "a series", reference ?: "");

        while (r >= 0) {
                r = series.cursor.path ? series_push_catch_up(&series, pusher, true, err) : 0;
                if (r == 0 && !stop_sleep(POLL_NS))
                        r = -EINTR;
                if (r == 0 && (!series.parts.count || now_ns() - found_ns > SEARCH_NS)) {
                        found_ns = now_ns();
                        r = find_followed(&series, pusher, reference, err);
                }
        }
        return r == -EINTR ? 0 : r;
}

static void tell_counts(const struct pusher *pusher, bool is_finished)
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

static int conclude(const struct pusher *pusher, int r, struct error *err)
{
        const struct push_counts *counts = &pusher->counts;

        tell_counts(pusher, r == 0 && !counts->refused_profiles && !counts->unreadable_parts);
        if (r == -EINTR)
                error_format(err, 0, "stopped before everything was sent");
        else if (r == 0 && counts->refused_profiles)
                error_format(err, 0, "%s of the samples could not be sent",
                             format_integer(counts->refused_samples).text);
        else if (r == 0 && counts->unreadable_parts)
                error_format(err, 0, "%s of the parts could not be read",
                             format_integer(counts->unreadable_parts).text);
        else
                return r;
        return error_remedy(err, -EIO, "The same command sends only what is missing.");
}

static int run_push(const struct arguments *arguments, struct error *err)
{
        _cleanup_(pusher_free) struct pusher pusher = { 0 };
        size_t given = 0;

        int r = set_up(&pusher, arguments, err);
        if (r < 0)
                return r;

        stop_hold_signals();
        vector_foreach(option, &arguments->options)
                given += text_equal(option->name, "session");

        if (arguments_get(arguments, "follow")) {
                if (given > 1)
                        return error_set(err, -EUSAGE, "--follow takes one series");
                r = follow(&pusher, arguments_get(arguments, "session"), err);
                tell_counts(&pusher, false);
                return r;
        }

        r = given ? 0 : push_once(&pusher, NULL, err);
        vector_foreach(option, &arguments->options)
                if (r == 0 && text_equal(option->name, "session"))
                        r = push_once(&pusher, option->value, err);
        return conclude(&pusher, r, err);
}

static const struct option_spec options[] = {
        { "to", 0, "URL", "Pyroscope's address; there is no default" },
        { "follow", 0, NULL, "keep sending each part of a series as it is finished" },
        { "service", 0, "NAME", "the service's name in Grafana; hotline by default" },
        { "label", 0, "KEY=VALUE", "one more label; may be given several times" },
        { "slice", 0, "TIME", "the time that one profile covers; 15s by default" },
        { "again", 0, NULL, "forget what has been sent, and send it again" },
        { "state", 0, "FOLDER", "where to note what has been sent" },
        { 0 },
};

static const struct option_spec connection_options[] = {
        { "credentials", 0, "FILE", "a file with user:password, or a bearer token" },
        { "tenant", 0, "ID", "for the header X-Scope-OrgID" },
        { "ca-file", 0, "FILE", "trust these certificates and not the system's" },
        { "timeout", 0, "TIME", "for one request; 30s by default" },
        { "retry", 0, "TIME", "how long to keep trying one profile; 1m by default" },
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

                "  hotline push --to https://profiles.example.com --credentials token --follow\n",
        .options = { options, connection_options, session_options },
        .run = run_push,
};
