#include "client/output/tui/feed.h"

#include <poll.h>

#include "client/cli/reading.h"
#include "client/control/daemon_link.h"
#include "client/output/tui/janitor.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "query/session/caller.h"
#include "query/session/session_list.h"

enum {
        /* A recording ends by itself this long after it should have been relieved, in case we are
         * frozen or stopped. */
        GRACE_S = 15,
        /* A busy machine is relieved sooner, so that reading stays quick. */
        MOST_NODES = 500000,
};

struct feed {
        struct session *session;
        struct store_path root;
        uid_t owner;
        uint32_t id;

        struct selection selection; /* of what is stored */
        struct filter *filter;
        bool is_followed;

        struct feed_settings settings;
        struct recording_options options;
        size_t asked_targets; /* the rest are their children */
        sd_bus *bus;          /* NULL unless the recordings are ours */
        int janitor;
        uint32_t next_id;
        uint64_t next_start_ns;
};

static int feed_new(struct feed **out, struct error *err)
{
        if (!(*out = calloc(1, sizeof(**out))))
                return error_no_memory(err);
        (*out)->janitor = -1;
        (*out)->owner = caller_get().uid;
        return store_root(&(*out)->root, err);
}

int feed_open(const struct arguments *arguments, struct feed_settings settings,
              struct filter *filter, struct feed **out, struct error *err)
{
        _cleanup_(feed_freep) struct feed *feed = NULL;

        int r = feed_new(&feed, err);
        if (r == 0)
                r = arguments_get_range(arguments, &feed->selection.range, err)
                            ?: arguments_get_places(arguments, NULL, &feed->selection, err);
        if (r < 0)
                return r;

        struct selection *selection = &feed->selection;
        const struct session_place *place = &selection->places.items[0];

        feed->filter = filter;
        feed->is_followed = selection->places.count == 1 && !time_range_is_set(selection->range) &&
                            !(place->is_series && filter->until_ns);
        if (feed->is_followed && place->is_series && session_place_is_being_recorded(place))
                selection->last_ns = settings.history_ns;
        selection->needs = NEEDS_SOURCE | NEEDS_CODE | (selection->last_ns ? NEEDS_TIMES : 0);

        r = selection_open(selection, filter, &feed->session, err);
        if (r < 0)
                return r;
        feed->id = feed->session->row.number;
        *out = take_pointer(feed);
        return 0;
}

static void discard(struct feed *feed, uint32_t id)
{
        if (!id)
                return;

        /* One that has ended by itself is in the store. */
        daemon_call(feed->bus, "Discard", NULL, &(struct error){ 0 }, "u", id);
        unlink(store_file(&feed->root, STORE_FINISHED, feed->owner, id).text);
}

static void assign_janitor(const struct feed *feed)
{
        janitor_assign(feed->janitor, feed->settings.keeps_last ? 0 : feed->id, feed->next_id);
}

static bool has_exited(int process_fd)
{
        return poll(&(struct pollfd){ process_fd, POLLIN }, 1, 0) > 0;
}

/* A recording that has run out knows nothing of later exits, so a PID may be someone else's now. */
static bool is_still_there(const struct feed *feed, const struct process_row *process)
{
        char path[64], line[128], expected[32];

        if (process->end_ns != NOT_MEASURED || feed_is_live(feed))
                return process->end_ns == NOT_MEASURED;

        snprintf(path, sizeof(path), "/proc/%u/status", process->pid);
        snprintf(expected, sizeof(expected), "PPid:\t%u\n", process->parent_pid);
        _cleanup_(fclosep) FILE *status = fopen(path, "re");
        while (status && fgets(line, sizeof(line), status))
                if (text_equal(line, expected))
                        return true;
        return false;
}

/* Drops the targets that have exited, and adds the children that they started meanwhile, which a
 * new recording would not follow. Returns false if none of those that were asked for is left. */
static bool renew_targets(struct feed *feed)
{
        struct targets *targets = &feed->options.targets;
        size_t kept = 0;

        if (record_request_mode(&feed->options.request) != RECORD_ATTACH)
                return true;

        for (size_t i = 0; i < targets->fds.count; i++) {
                if (i >= feed->asked_targets || has_exited(targets->fds.items[i])) {
                        close(targets->fds.items[i]);
                        continue;
                }
                targets->pids.items[kept] = targets->pids.items[i];
                targets->fds.items[kept++] = targets->fds.items[i];
        }
        feed->asked_targets = targets->pids.count = targets->fds.count = kept;

        const char *description = targets->description;
        for (size_t id = 1; kept && feed->session && id < feed->session->processes.count; id++)
                if (is_still_there(feed, &feed->session->processes.items[id]))
                        targets_add_pid(targets, feed->session->processes.items[id].pid, NULL,
                                        &(struct error){ 0 });
        targets->description = description;
        return kept > 0;
}

static int start_next(struct feed *feed, struct error *err)
{
        struct targets *targets = &feed->options.targets;

        feed->options.request.target_fds.count = 0;
        int r = recording_options_start(&feed->options, feed->bus, &feed->next_id, err);

        /* A child may have exited just now, or be one that the caller may not watch. */
        if (r < 0 && targets->fds.count > feed->asked_targets) {
                while (targets->fds.count > feed->asked_targets)
                        close(targets->fds.items[--targets->fds.count]);
                feed->options.request.target_fds.count = 0;
                r = recording_options_start(&feed->options, feed->bus, &feed->next_id, err);
        }

        feed->next_start_ns = now_ns();
        assign_janitor(feed);
        return r;
}

/* A live file that was given by its path has another once it is sealed. */
static int reread_stored(struct feed *feed, struct error *err)
{
        char id[16];

        int r = selection_open(&feed->selection, &(struct filter){ .cpus = feed->filter->cpus },
                               &feed->session, err);
        snprintf(id, sizeof(id), "%u", feed->id);
        return r == -ENOENT ? session_find(id, SESSION_WHOLE, &feed->session, err) : r;
}

static int reread(struct feed *feed, struct error *err)
{
        struct store_path path = store_file(&feed->root, STORE_LIVE, feed->owner, feed->id);
        char id[16];

        /* The old one goes first, since SQLite's locks belong to the whole process. */
        session_free(take_pointer(feed->session));
        if (!feed->bus)
                return reread_stored(feed, err);
        if (session_open(path.text, SESSION_WHOLE, &feed->session, &(struct error){ 0 }) == 0)
                return 0;

        snprintf(id, sizeof(id), "%u", feed->id);
        return session_find(id, SESSION_WHOLE, &feed->session, err);
}

static int hand_over(struct feed *feed, struct error *err)
{
        session_free(take_pointer(feed->session));
        discard(feed, feed->id);
        feed->id = feed->next_id;
        feed->next_id = 0;
        assign_janitor(feed);
        return reread(feed, err);
}

int feed_record(const struct arguments *arguments, struct feed_settings settings, struct feed **out,
                struct error *err)
{
        _cleanup_(feed_freep) struct feed *feed = NULL;

        int r = feed_new(&feed, err) ?: recording_options_read(&feed->options, arguments, err);
        if (r < 0)
                return r;

        feed->settings = settings;
        feed->asked_targets = feed->options.targets.fds.count;
        feed->options.request.ends_with_client = true;
        feed->options.request.duration_ns =
                settings.history_ns + settings.window_ns + GRACE_S * NS_PER_S;

        feed->janitor = janitor_start(&feed->root, feed->owner, err);
        r = feed->janitor < 0 ? feed->janitor : daemon_connect(NULL, &feed->bus, NULL, err);
        if (r == 0)
                r = start_next(feed, err) ?: hand_over(feed, err);
        if (r < 0)
                return r;

        *out = take_pointer(feed);
        return 0;
}

const struct session *feed_session(const struct feed *feed)
{
        return feed->session;
}

bool feed_is_live(const struct feed *feed)
{
        return feed->session && session_is_live(feed->session) && (feed->bus || feed->is_followed);
}

static bool targets_have_exited(const struct feed *feed)
{
        for (size_t i = 0; i < feed->asked_targets; i++)
                if (!has_exited(feed->options.targets.fds.items[i]))
                        return false;
        return record_request_mode(&feed->options.request) == RECORD_ATTACH;
}

int feed_refresh(struct feed *feed, struct error *err)
{
        if (!feed->bus)
                return reread(feed, err);

        /* The file says all that the daemon's signals do. */
        while (sd_bus_process(feed->bus, NULL) > 0)
                continue;

        /* Children that we named as targets would keep the recording going. */
        if (targets_have_exited(feed))
                daemon_call(feed->bus, "Stop", NULL, &(struct error){ 0 }, "u", feed->id);

        bool is_next_ready = feed->next_id &&
                             now_ns() > feed->next_start_ns + feed->settings.window_ns + NS_PER_S &&
                             !targets_have_exited(feed);
        int r = is_next_ready ? hand_over(feed, err) : reread(feed, err);
        if (r < 0)
                return r;

        uint64_t age_ns = feed->session->row.duration_ns;
        if (feed_is_live(feed)) {
                /* A refusal may pass, so it counts only once this recording has run out. */
                if (!feed->next_id &&
                    (age_ns >= feed->settings.history_ns ||
                     feed->session->nodes.count > MOST_NODES) &&
                    renew_targets(feed))
                        start_next(feed, &(struct error){ 0 });
                return 0;
        }

        discard(feed, feed->next_id);
        feed->next_id = 0;
        if (age_ns < feed->options.request.duration_ns - NS_PER_S || !renew_targets(feed))
                return 0;
        return start_next(feed, err) ?: hand_over(feed, err);
}

uint32_t feed_finish(struct feed *feed)
{
        uint32_t kept_id = feed->bus && feed->settings.keeps_last ? feed->id : 0;

        session_free(take_pointer(feed->session));
        if (!feed->bus)
                return 0;

        discard(feed, feed->next_id);
        if (kept_id)
                daemon_call(feed->bus, "Stop", NULL, &(struct error){ 0 }, "u", kept_id);
        else
                discard(feed, feed->id);
        feed->bus = sd_bus_flush_close_unref(feed->bus);
        return kept_id;
}

void feed_free(struct feed *feed)
{
        if (!feed)
                return;

        feed_finish(feed);
        selection_free(&feed->selection);
        closep(&feed->janitor);
        recording_options_free(&feed->options);
        free(feed);
}
