#include "client/output/tui/feed.h"

#include <assert.h>
#include <poll.h>

#include "client/cli/reading.h"
#include "client/control/daemon_link.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "query/session/caller.h"
#include "query/session/session_list.h"

enum {
        /* A recording ends by itself this long after it should have been replaced, in case the view
         * is frozen or this process is stopped. */
        GRACE_S = 15,
        /* A recording with this many stack nodes is replaced early, so that reading stays quick. */
        MOST_NODES = 500000,
};

struct feed {
        struct session *session;
        struct store_path root;
        uid_t owner;
        uint32_t id;

        /* For a stored session. */
        struct selection selection;
        struct filter *filter;
        bool is_followed;

        /* For recordings of our own. */
        struct feed_settings settings;
        struct recording_options options;
        size_t asked_targets; /* how many the user named; the rest are their children */
        sd_bus *bus;          /* NULL unless the recordings are ours */
        uint32_t next_id;     /* the recording that will replace `id`, or 0 */
        uint64_t next_start_ns;
};

static int feed_new(struct feed **out, struct error *err)
{
        *out = calloc(1, sizeof(**out));
        if (!*out)
                return error_no_memory(err);

        (*out)->owner = caller_get().uid;
        return store_root(&(*out)->root, err);
}

int feed_open(const struct arguments *arguments, struct feed_settings settings,
              struct filter *filter, struct feed **out, struct error *err)
{
        _cleanup_(feed_freep) struct feed *feed = NULL;

        int r = feed_new(&feed, err);
        if (r < 0)
                return r;

        r = arguments_get_range(arguments, &feed->selection.range, err);
        if (r < 0)
                return r;

        r = arguments_get_places(arguments, NULL, &feed->selection, err);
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

static void stop(struct feed *feed, uint32_t id)
{
        struct error ignored = { 0 };

        int r = daemon_call(feed->bus, "Stop", /* reply= */ NULL, &ignored, "u", id);
        log_ignored(r, &ignored, "stopping session %u", id);
}

static void discard(struct feed *feed, uint32_t id)
{
        struct error ignored = { 0 };

        if (!id)
                return;

        int r = daemon_call(feed->bus, "Discard", /* reply= */ NULL, &ignored, "u", id);
        log_ignored(r, &ignored, "discarding session %u", id);

        /* A recording that has ended by itself is in the store, and the daemon has forgotten it. */
        if (unlink(store_file(&feed->root, STORE_FINISHED, feed->owner, id).text) < 0 &&
            errno != ENOENT)
                log_ignored(negative_errno(), /* err= */ NULL, "removing session %u", id);
}

static bool has_exited(int process_fd)
{
        return poll(&(struct pollfd){ .fd = process_fd, .events = POLLIN }, 1, /* timeout= */ 0) >
               0;
}

/* Whether a process of the session still runs. A recording that has ended knows nothing of later
 * exits, so the PID may have been reused; the same parent is taken as proof that it was not. */
static bool is_still_there(const struct feed *feed, const struct process_row *process)
{
        char path[64], line[128], expected[32];

        if (process->end_ns != NOT_MEASURED)
                return false;
        if (feed_is_live(feed))
                return true;

        snprintf(path, sizeof(path), "/proc/%u/status", process->pid);
        snprintf(expected, sizeof(expected), "PPid:\t%u\n", process->parent_pid);
        _cleanup_(fclosep) FILE *status = fopen(path, "re");
        while (status && fgets(line, sizeof(line), status))
                if (text_equal(line, expected))
                        return true;
        return false;
}

static void add_running_processes(struct feed *feed)
{
        struct targets *targets = &feed->options.targets;
        const char *description = targets->description;

        for (size_t id = 1; id < feed->session->processes.count; id++) {
                const struct process_row *process = &feed->session->processes.items[id];
                struct error ignored = { 0 };

                if (process->first_id || !is_still_there(feed, process))
                        continue;

                int r = targets_add_pid(targets, process->pid, NULL, &ignored);
                log_ignored(r, &ignored, "following process %u", process->pid);
        }
        targets->description = description;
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

        if (kept == 0)
                return false;

        if (feed->session)
                add_running_processes(feed);
        return true;
}

static int start_next(struct feed *feed, struct error *err)
{
        struct targets *targets = &feed->options.targets;

        feed->options.request.target_fds.count = 0;
        int r = recording_options_start(&feed->options, feed->bus, &feed->next_id, err);

        /* A child may have exited just now, or be one that the caller may not watch. */
        if (r < 0 && targets->fds.count > feed->asked_targets) {
                log_ignored(r, err, "recording the targets' children too");
                while (targets->fds.count > feed->asked_targets)
                        close(targets->fds.items[--targets->fds.count]);
                feed->options.request.target_fds.count = 0;
                r = recording_options_start(&feed->options, feed->bus, &feed->next_id, err);
        }

        feed->next_start_ns = now_ns();
        return r;
}

/* A session that was named by the path of its live file moves when it is sealed, and is then found
 * by its id. */
static int reread_stored(struct feed *feed, struct error *err)
{
        char id[16];

        int r = selection_open(&feed->selection, &(struct filter){ .cpus = feed->filter->cpus },
                               &feed->session, err);
        if (r != -ENOENT)
                return r;

        snprintf(id, sizeof(id), "%u", feed->id);
        return session_find(id, SESSION_WHOLE, &feed->session, err);
}

static int reread(struct feed *feed, struct error *err)
{
        struct store_path path = store_file(&feed->root, STORE_LIVE, feed->owner, feed->id);
        struct error ignored = { 0 };
        char id[16];

        /* The old one goes first, since SQLite's locks belong to the whole process. */
        session_free(take_pointer(feed->session));
        if (!feed->bus)
                return reread_stored(feed, err);

        int r = session_open(path.text, SESSION_WHOLE, &feed->session, &ignored);
        if (r >= 0)
                return 0;

        /* The recording has most likely ended, and its file has moved. */
        log_ignored(r, &ignored, "reading session %u as a live one", feed->id);
        snprintf(id, sizeof(id), "%u", feed->id);
        return session_find(id, SESSION_WHOLE, &feed->session, err);
}

static int switch_to_next(struct feed *feed, struct error *err)
{
        assert(feed->next_id != 0);

        session_free(take_pointer(feed->session));
        discard(feed, feed->id);
        feed->id = feed->next_id;
        feed->next_id = 0;
        return reread(feed, err);
}

static int start_and_switch(struct feed *feed, struct error *err)
{
        int r = start_next(feed, err);
        if (r < 0)
                return r;

        return switch_to_next(feed, err);
}

int feed_record(const struct arguments *arguments, struct feed_settings settings, struct feed **out,
                struct error *err)
{
        _cleanup_(feed_freep) struct feed *feed = NULL;

        int r = feed_new(&feed, err);
        if (r < 0)
                return r;

        r = recording_options_read(&feed->options, arguments, err);
        if (r < 0)
                return r;

        feed->settings = settings;
        feed->asked_targets = feed->options.targets.fds.count;
        feed->options.request.ends_with_client = true;
        feed->options.request.is_temporary = !settings.keeps_last;
        feed->options.request.duration_ns =
                settings.history_ns + settings.window_ns + GRACE_S * NS_PER_S;

        r = daemon_connect(NULL, &feed->bus, NULL, err);
        if (r < 0)
                return r;

        r = start_and_switch(feed, err);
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

/* Starts the next recording, once the current one is old or large enough to be replaced. */
static void overlap_if_due(struct feed *feed)
{
        struct error ignored = { 0 };
        bool is_due = feed->session->row.duration_ns >= feed->settings.history_ns ||
                      feed->session->nodes.count > MOST_NODES;

        if (feed->next_id || !is_due || !renew_targets(feed))
                return;

        /* The daemon may accept a later try. A refusal is an error only once the current recording
         * has ended. */
        int r = start_next(feed, &ignored);
        log_ignored(r, &ignored, "starting the next recording");
}

static int handle_end(struct feed *feed, struct error *err)
{
        discard(feed, feed->next_id);
        feed->next_id = 0;

        bool has_timed_out =
                feed->session->row.duration_ns >= feed->options.request.duration_ns - NS_PER_S;
        if (has_timed_out && renew_targets(feed))
                return start_and_switch(feed, err);

        /* The session stays readable through its open file. With its name gone, nothing is left in
         * the store if this process is killed. */
        if (!feed->settings.keeps_last) {
                discard(feed, feed->id);
                feed->id = 0;
        }
        return 0;
}

int feed_refresh(struct feed *feed, struct error *err)
{
        if (!feed->bus)
                return reread(feed, err);

        /* The daemon's signals are dropped, because the session's file tells the same. */
        while (sd_bus_process(feed->bus, NULL) > 0)
                continue;

        /* Children that we named as targets would keep the recording going. */
        if (targets_have_exited(feed))
                stop(feed, feed->id);

        bool is_next_ready = feed->next_id &&
                             now_ns() > feed->next_start_ns + feed->settings.window_ns + NS_PER_S &&
                             !targets_have_exited(feed);
        int r = is_next_ready ? switch_to_next(feed, err) : reread(feed, err);
        if (r < 0)
                return r;

        if (!feed_is_live(feed))
                return handle_end(feed, err);

        overlap_if_due(feed);
        return 0;
}

uint32_t feed_finish(struct feed *feed)
{
        uint32_t kept_id = feed->bus && feed->settings.keeps_last ? feed->id : 0;

        session_free(take_pointer(feed->session));
        if (!feed->bus)
                return 0;

        discard(feed, feed->next_id);
        if (kept_id)
                stop(feed, kept_id);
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
        recording_options_free(&feed->options);
        free(feed);
}
