#include "daemon/recorder/session_output.h"

#include <assert.h>
#include <malloc.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

/* A larger step of the wall clock ends the current part of a series. */
#define LARGEST_CLOCK_STEP_NS (100 * (int64_t)NS_PER_MS)

int session_output_open(struct session_output *output, const struct store_path *store,
                        const struct record_request *request, struct plan *plan, struct error *err)
{
        output->request = request;
        output->plan = plan;
        output->is_paused = request->series_id
                                    ? series_is_paused(store, request->owner, request->series_id)
                                    : request->starts_paused;
        if (request->keep_s) {
                int r = series_open(&output->series, store, request, err);
                if (r < 0)
                        return r;

                if (output->is_paused && !request->delay_ns)
                        series_set_paused(store, request->owner, output->series.place.id,
                                          /* paused= */ true);
                return series_add_part(&output->series, clock_ns(CLOCK_REALTIME), &output->session,
                                       err);
        }

        output->session = (struct live_session){ .root = *store,
                                                 .owner = request->owner,
                                                 .owner_group = request->owner_group,
                                                 .lock_fd = -1 };
        return live_session_create(&output->session, err);
}

/* Stores a pause that is still going on as far as `time_ns`. Its row is replaced each time. */
static void extend_pause(struct session_output *output, uint64_t time_ns)
{
        struct gap_row *pause = &output->pause;
        if (!output->is_paused || time_ns - output->start_ns <= pause->end_ns)
                return;

        output->summary.paused_ns += time_ns - output->start_ns - pause->end_ns;
        pause->end_ns = time_ns - output->start_ns;
        session_writer_put(output->session.writer, TABLE_GAPS, pause);
}

void session_output_pause(struct session_output *output, bool paused, uint64_t time_ns)
{
        extend_pause(output, time_ns);
        output->is_paused = paused;

        uint64_t elapsed_ns = time_ns - output->start_ns;
        output->pause = (struct gap_row){ .start_ns = elapsed_ns, .end_ns = elapsed_ns };
}

/* A run's part of a total as the session has it, which may be without steal time, or withheld. */
static uint64_t part_of_total(uint64_t counted_part, uint64_t counted, uint64_t stored)
{
        if (counted_part == NOT_MEASURED || counted == NOT_MEASURED || stored == NOT_MEASURED)
                return NOT_MEASURED;
        if (stored == counted)
                return counted_part;
        return (uint64_t)((double)counted_part * (double)stored / (double)counted);
}

static void store_run(struct session_output *output, size_t index, uint64_t time_ns)
{
        const struct run *run = &pipeline_runs(output->pipeline)->list.items[index];
        const struct counter_totals *all = &output->totals.exact;
        const struct summary *summary = &output->summary;
        struct counter_totals own;

        capture_read_run(output->capture, index, &own);
        struct run_row row = {
                .id = index + 1,
                .start_ns = MAX(run->start_ns, output->start_ns) - output->start_ns,
                .end_ns = run->end_ns > time_ns ? NOT_MEASURED : run->end_ns - output->start_ns,
                .cpu_time_ns = part_of_total(own.cpu_time_ns, all->cpu_time_ns,
                                             summary->session.cpu_time_ns),
                .exit_status = run->end_ns > time_ns ? NOT_MEASURED
                                                     : capture_exit_status(output->capture, index),
        };
        session_writer_put(output->session.writer, TABLE_RUNS, &row);

        for (size_t i = 0; i < output->plan->events.count; i++) {
                struct run_total_row total = {
                        .run_id = row.id,
                        .event_id = i + 1,
                        .total = part_of_total(own.events[i], all->events[i],
                                               summary->events[i].exact_total),
                };
                session_writer_put(output->session.writer, TABLE_RUN_TOTALS, &total);
        }
}

/* BPF has the peaks of the processes that have ended. There may be thousands of others, so they are
 * read only at the start and at the end. */
static void update_peak_rss(struct session_output *output, bool is_last)
{
        const struct tracker *tracker = pipeline_tracker(output->pipeline);
        struct session_row *session = &output->summary.session;
        _cleanup_vector_ u32_vector pids = { 0 };
        uint64_t bytes = output->totals.peak_rss_bytes;
        if (tracker->follows_everyone)
                return;

        if (is_last || !session->id)
                log_ignored(tracker_list_running(tracker, &pids), /* err= */ NULL,
                            "listing the targets");

        vector_foreach(pid, &pids) {
                struct process_memory memory;

                if (procfs_read_memory(*pid, &memory) == 0)
                        bytes = MAX(bytes, memory.peak_bytes);
        }
        session->peak_rss_kib = MAX(session->peak_rss_kib, MIN(bytes >> 10, UINT32_MAX));
}

static void store_summary(struct session_output *output, const char *state, uint64_t time_ns)
{
        extend_pause(output, time_ns);
        capture_read_totals(output->capture, &output->totals);
        summary_update(&output->summary, state, time_ns - output->start_ns, output->pipeline,
                       &output->totals);
        update_peak_rss(output,
                        /* is_last= */ !text_equal(state, session_output_live_state(output)));
        summary_store(&output->summary, output->session.writer);
        memory_profile_store_events(pipeline_memory(output->pipeline),
                                    output->totals.memory_losses);

        /* A run that has ended can still grow, by a child that it left running. */
        for (size_t i = 0; i < pipeline_runs(output->pipeline)->begun; i++)
                store_run(output, i, time_ns);
}

int session_output_commit(struct session_output *output, const char *state, uint64_t time_ns,
                          struct error *err)
{
        store_summary(output, state, time_ns);
        return session_writer_commit(output->session.writer, err);
}

static int commit_live(struct session_output *output, uint64_t time_ns, struct error *err)
{
        return session_output_commit(output, session_output_live_state(output), time_ns, err);
}

/* A time since 1970, on the clock as it stood when the session began. */
static uint64_t session_clock_ns(const struct session_output *output, uint64_t time_ns)
{
        return output->summary.session.started_ns + (time_ns - output->start_ns);
}

/* Whether the wall clock was set, or the machine slept, since the session began. */
static bool has_clock_stepped(const struct session_output *output, uint64_t time_ns)
{
        return llabs((int64_t)(wall_time_ns(time_ns) - session_clock_ns(output, time_ns))) >
               LARGEST_CLOCK_STEP_NS;
}

/* The buckets of a series are the seconds of the clock, which is how people ask for them. */
static void align_buckets(struct session_output *output)
{
        uint64_t origin_ns = output->start_ns - output->summary.session.started_ns % NS_PER_S;

        capture_align(output->capture, origin_ns);
        pipeline_align(output->pipeline, origin_ns);
}

int session_output_begin(struct session_output *output, struct capture *capture,
                         struct pipeline *pipeline, uint64_t start_ns)
{
        assert(output->session.writer && !output->capture);

        output->capture = capture;
        output->pipeline = pipeline;
        output->start_ns = start_ns;

        int r = summary_begin(&output->summary, output->plan, output->request, output->session.id,
                              wall_time_ns(start_ns));
        if (r < 0)
                return r;

        if (output->session.is_of_series)
                align_buckets(output);
        return 0;
}

/* Has the recording go on in `part`, whatever the result. */
static int begin_part(struct session_output *output, const struct live_session *part,
                      uint64_t started_ns, uint64_t time_ns, struct error *err)
{
        output->session = *part;
        output->start_ns = time_ns;
        output->pause = (struct gap_row){ 0 };
        plan_begin_again(output->plan);
        summary_begin_again(&output->summary, started_ns, &output->totals);

        int r = pipeline_begin_again(output->pipeline, part->writer, time_ns);
        if (r < 0)
                return r;

        return commit_live(output, time_ns, err);
}

/* Ends a part of a series at `time_ns`, up to which it has every sample, and begins the next there.
 * BPF goes on counting meanwhile, so nothing falls between the two. */
static int rotate(struct session_output *output, uint64_t time_ns, struct error *err)
{
        uint64_t started_ns = has_clock_stepped(output, time_ns)
                                      ? wall_time_ns(time_ns)
                                      : session_clock_ns(output, time_ns);
        struct live_session ended = output->session, next = LIVE_SESSION_EMPTY;

        int r = pipeline_finish(output->pipeline, time_ns);
        if (r < 0)
                return r;

        r = series_add_part(&output->series, started_ns, &next, err);
        if (r < 0)
                return r;

        r = commit_live(output, time_ns, err);
        if (r < 0) {
                live_session_discard(&next);
                return r;
        }

        /* The seal commits this, once the next part can be read. A reader that found no live part
         * would take the series for ended. */
        store_summary(output, "complete", time_ns);

        r = begin_part(output, &next, started_ns, time_ns, err);
        align_buckets(output);

        /* The part that has ended is sealed even if the next one could not begin. */
        int sealed = live_session_seal(&ended, err);
        series_trim(&output->series);
        malloc_trim(0);
        return r < 0 ? r : sealed;
}

static bool is_time_to_rotate(const struct session_output *output, uint64_t time_ns)
{
        return output->session.is_of_series &&
               (has_clock_stepped(output, time_ns) ||
                series_part_is_full(&output->series, output->summary.session.started_ns,
                                    session_clock_ns(output, time_ns),
                                    live_session_bytes(&output->session)));
}

static int check_size(const struct session_output *output, struct error *err)
{
        uint64_t limit = output->request->most_bytes;

        if (limit && live_session_bytes(&output->session) > limit)
                return error_set(err, -EDQUOT, "the session reached the limit on your disk use");
        return 0;
}

int session_output_save(struct session_output *output, uint64_t time_ns, struct error *err)
{
        int r = is_time_to_rotate(output, time_ns) ? rotate(output, time_ns, err)
                                                   : commit_live(output, time_ns, err);
        if (r < 0)
                return r;

        return check_size(output, err);
}

int session_output_seal(struct session_output *output, struct store_path *path, struct error *err)
{
        struct live_session *session = &output->session;

        int r = live_session_seal(session, err);
        *path = live_session_path(session, r < 0 ? STORE_LIVE : STORE_FINISHED);
        if (session->is_of_series) {
                *path = store_series(&session->root, STORE_FINISHED, session->owner, session->id);
                series_trim(&output->series);
                series_close(&output->series);
        }
        return r;
}

void session_output_discard(struct session_output *output)
{
        live_session_discard(&output->session);
        series_close(&output->series);
}

void session_output_close(struct session_output *output)
{
        summary_free(&output->summary);
        live_session_close(&output->session);
        series_close(&output->series);
}
