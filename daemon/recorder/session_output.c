#include "daemon/recorder/session_output.h"

#include <malloc.h>

#include "lib/base/clock.h"

/* A part of a series may have a smaller one in it. */
#define LARGEST_CLOCK_STEP_NS (100 * (int64_t)NS_PER_MS)

int ledger_open(struct ledger *ledger, const struct store_path *store,
                const struct record_request *request, struct plan *plan, struct error *err)
{
        ledger->request = request;
        ledger->plan = plan;
        ledger->is_paused =
                request->series_id && series_is_paused(store, request->owner, request->series_id);
        if (request->keep_s)
                return series_open(&ledger->series, store, request, err)
                               ?: series_add_part(&ledger->series, clock_ns(CLOCK_REALTIME),
                                                  &ledger->session, err);

        ledger->session = (struct live_session){ .root = *store,
                                                 .owner = request->owner,
                                                 .owner_group = request->owner_group,
                                                 .lock_fd = -1 };
        return live_session_create(&ledger->session, err);
}

/* A pause that lasts is stored as far as it has come. */
static void extend_pause(struct ledger *ledger, uint64_t time_ns)
{
        struct gap_row *pause = &ledger->pause;
        if (!ledger->is_paused || time_ns - ledger->start_ns <= pause->end_ns)
                return;

        ledger->summary.paused_ns += time_ns - ledger->start_ns - pause->end_ns;
        pause->end_ns = time_ns - ledger->start_ns;
        session_writer_put(ledger->session.writer, TABLE_GAPS, pause);
}

void ledger_pause(struct ledger *ledger, bool paused, uint64_t time_ns)
{
        extend_pause(ledger, time_ns);
        ledger->is_paused = paused;
        ledger->pause =
                (struct gap_row){ 0, time_ns - ledger->start_ns, time_ns - ledger->start_ns };
}

static void store_summary(struct ledger *ledger, const char *state, uint64_t time_ns)
{
        extend_pause(ledger, time_ns);
        capture_read_totals(ledger->capture, &ledger->totals);
        summary_update(&ledger->summary, state, time_ns - ledger->start_ns, ledger->pipeline,
                       &ledger->totals);
        summary_store(&ledger->summary, ledger->session.writer);
}

int ledger_commit(struct ledger *ledger, const char *state, uint64_t time_ns, struct error *err)
{
        store_summary(ledger, state, time_ns);
        return session_writer_commit(ledger->session.writer, err);
}

/* A time since 1970, on the clock as it stood when the session began. */
static uint64_t session_clock_ns(const struct ledger *ledger, uint64_t time_ns)
{
        return ledger->summary.session.started_ns + (time_ns - ledger->start_ns);
}

/* It was set, or the machine slept. */
static bool has_clock_stepped(const struct ledger *ledger, uint64_t time_ns)
{
        return llabs((int64_t)(wall_time_ns(time_ns) - session_clock_ns(ledger, time_ns))) >
               LARGEST_CLOCK_STEP_NS;
}

/* The buckets of a series are the seconds of the clock, which is how people ask for them. */
static void align_buckets(struct ledger *ledger)
{
        uint64_t origin_ns = ledger->start_ns - ledger->summary.session.started_ns % NS_PER_S;

        capture_align(ledger->capture, origin_ns);
        pipeline_align(ledger->pipeline, origin_ns);
}

int ledger_begin(struct ledger *ledger, struct capture *capture, struct pipeline *pipeline,
                 uint64_t start_ns)
{
        ledger->capture = capture;
        ledger->pipeline = pipeline;
        ledger->start_ns = start_ns;

        int r = summary_begin(&ledger->summary, ledger->plan, ledger->request, ledger->session.id,
                              wall_time_ns(start_ns));
        if (r == 0 && ledger->session.is_of_series)
                align_buckets(ledger);
        return r;
}

/* Ends a part of a series at `time_ns`, up to which it has every sample, and begins the next there.
 * BPF goes on counting meanwhile, so nothing falls between the two. */
static int rotate(struct ledger *ledger, uint64_t time_ns, struct error *err)
{
        uint64_t started_ns = has_clock_stepped(ledger, time_ns)
                                      ? wall_time_ns(time_ns)
                                      : session_clock_ns(ledger, time_ns);
        struct live_session ended = ledger->session, next = LIVE_SESSION_EMPTY;

        int r = pipeline_finish(ledger->pipeline, time_ns)
                        ?: series_add_part(&ledger->series, started_ns, &next, err);
        if (r < 0)
                return r;

        r = ledger_commit(ledger, ledger_live_state(ledger), time_ns, err);
        if (r < 0) {
                live_session_discard(&next);
                return r;
        }

        /* The seal commits this, once the next part can be read. A reader that found no live part
         * would take the series for ended. */
        store_summary(ledger, "complete", time_ns);

        ledger->session = next;
        ledger->start_ns = time_ns;
        ledger->pause = (struct gap_row){ 0 };
        plan_forget_events(ledger->plan);
        summary_begin_again(&ledger->summary, started_ns, &ledger->totals);
        r = pipeline_begin_again(ledger->pipeline, next.writer, time_ns)
                    ?: ledger_commit(ledger, ledger_live_state(ledger), time_ns, err);
        align_buckets(ledger);

        int sealed = live_session_seal(&ended, err);
        series_trim(&ledger->series);
        malloc_trim(0);
        return r ?: sealed;
}

static bool is_time_to_rotate(const struct ledger *ledger, uint64_t time_ns)
{
        return ledger->session.is_of_series &&
               (has_clock_stepped(ledger, time_ns) ||
                series_part_is_full(&ledger->series, ledger->summary.session.started_ns,
                                    session_clock_ns(ledger, time_ns),
                                    live_session_bytes(&ledger->session)));
}

static int check_size(const struct ledger *ledger, struct error *err)
{
        uint64_t limit = ledger->request->most_bytes;

        return limit && live_session_bytes(&ledger->session) > limit
                       ? error_set(err, -EDQUOT, "the session reached the limit on your disk use")
                       : 0;
}

int ledger_save(struct ledger *ledger, uint64_t time_ns, struct error *err)
{
        int r = is_time_to_rotate(ledger, time_ns)
                        ? rotate(ledger, time_ns, err)
                        : ledger_commit(ledger, ledger_live_state(ledger), time_ns, err);
        return r ?: check_size(ledger, err);
}

int ledger_seal(struct ledger *ledger, struct store_path *path, struct error *err)
{
        struct live_session *session = &ledger->session;

        int r = live_session_seal(session, err);
        *path = live_session_path(session, r < 0 ? STORE_LIVE : STORE_FINISHED);
        if (session->is_of_series) {
                *path = store_series(&session->root, STORE_FINISHED, session->owner, session->id);
                series_trim(&ledger->series);
                series_close(&ledger->series);
        }
        return r;
}

void ledger_discard(struct ledger *ledger)
{
        live_session_discard(&ledger->session);
        series_close(&ledger->series);
}

void ledger_close(struct ledger *ledger)
{
        summary_free(&ledger->summary);
        live_session_close(&ledger->session);
        series_close(&ledger->series);
}
