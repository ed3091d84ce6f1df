#include "daemon/recorder/recorder.h"

#include <assert.h>
#include <sys/epoll.h>

#include "daemon/manager/peer.h"
#include "daemon/recorder/capture/capture.h"
#include "daemon/recorder/capture/periods.h"
#include "daemon/recorder/memory/resident_check.h"
#include "daemon/recorder/patches/patching.h"
#include "daemon/recorder/probes/counting.h"
#include "daemon/recorder/session_output.h"
#include "daemon/recorder/track/kernel_symbols.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/numbers.h"
#include "lib/base/priority.h"

#define NOTABLE_SLOWDOWN 2.0

enum {
        FIRST_DRAIN_NS = 50000000,
        CHANGE_BATCH_US = 2000,
};

struct recorder {
        sd_event *event;
        const struct record_request *request;
        struct recorder_observer observer;

        struct plan plan;
        struct session_output output;

        struct pipeline *pipeline;
        struct capture *capture;
        struct counting *counting;             /* NULL unless probes were asked for */
        struct patching *patching;             /* likewise for patches */
        struct resident_check *resident_check; /* NULL without --memory */

        VECTOR(sd_event_source *) sources;
        sd_event_source *changes;
        sd_event_source *batch_timer; /* turns `changes` on again */
        sd_event_source *delay_timer; /* NULL unless sampling has yet to begin by itself */
        size_t running_targets;
        uint64_t first_exit_ns; /* of a target, or 0 */
        unsigned drains;
        uint64_t start_ns;
        bool has_warned_of_slowdown;
        bool has_finished;
};

static void remove_sources(struct recorder *recorder)
{
        vector_foreach(source, &recorder->sources)
                sd_event_source_disable_unref(*source);
        vector_free(&recorder->sources);
}

void recorder_free(struct recorder *recorder)
{
        if (!recorder)
                return;

        remove_sources(recorder);
        resident_check_free(recorder->resident_check);
        counting_free(recorder->counting);
        patching_free(recorder->patching);
        pipeline_free(recorder->pipeline);
        capture_free(recorder->capture);

        session_output_close(&recorder->output);
        plan_free(&recorder->plan);
        free(recorder);
}

uint32_t recorder_session_id(const struct recorder *recorder)
{
        return recorder->output.session.id;
}

/* Comes before anything that may wait for a worker or a disk. */
static void remove_probes(struct recorder *recorder)
{
        patching_pause(recorder->patching, /* paused= */ true);
        if (!recorder->counting)
                return;

        counting_remove_probes(recorder->counting);
        recorder->observer.probes_removed(recorder->observer.context);
}

/* 0 for none. */
static double slowdown_limit(const struct recorder *recorder)
{
        return recorder->request->max_slowdown_pct / 100.0;
}

/* Returns the recent slowdown by probes, or 0 if there is none to tell. */
static double measure_slowdown(struct recorder *recorder)
{
        struct capture_totals totals;
        if (!recorder->counting)
                return 0;

        capture_read_totals(recorder->capture, &totals);
        uint64_t cpu_time_ns = totals.exact.cpu_time_ns;
        if (cpu_time_ns == NOT_MEASURED && event_is_clock(&recorder->plan.events.items[0]))
                cpu_time_ns = pipeline_total(recorder->pipeline, /* event= */ 0).weight;
        return counting_measure_slowdown(recorder->counting, cpu_time_ns, slowdown_limit(recorder));
}

static int stop_counting(struct recorder *recorder, bool is_early)
{
        measure_slowdown(recorder);

        int r = counting_stop(recorder->counting, is_early);
        if (r < 0)
                return r;

        return patching_stop(recorder->patching, is_early);
}

static int stop_counting_early(struct recorder *recorder)
{
        remove_probes(recorder);

        int r = capture_changes(recorder->capture);
        if (r < 0)
                return r;

        return stop_counting(recorder, /* is_early= */ true);
}

static int limit_slowdown(struct recorder *recorder)
{
        double slowdown = measure_slowdown(recorder), limit = slowdown_limit(recorder);
        char text[256];

        if (limit > 0 && slowdown > limit) {
                snprintf(text, sizeof(text),
                         "the probes were taken off after %.1f s: they slowed the target %.1fx or "
                         "more, and --max-slowdown is %g",
                         (double)(now_ns() - recorder->start_ns) / NS_PER_S, slowdown, limit);
                session_writer_note(recorder->output.session.writer, "%s", text);
                recorder->observer.warning(recorder->observer.context, text);
                return stop_counting_early(recorder);
        }

        if (limit == 0 && slowdown >= NOTABLE_SLOWDOWN && !recorder->has_warned_of_slowdown) {
                snprintf(
                        text, sizeof(text),
                        "the probes slow the target %.1fx or more; count a function that is called "
                        "less often, or have --max-slowdown take them off",
                        slowdown);
                recorder->observer.warning(recorder->observer.context, text);
                recorder->has_warned_of_slowdown = true;
        }
        return 0;
}

static int drain(struct recorder *recorder, struct error *err)
{
        int r = capture_drain(recorder->capture, err);
        if (r < 0)
                return r;

        return limit_slowdown(recorder);
}

/* Everything that was sampled before the call is in the file afterwards. */
static int save(struct recorder *recorder, struct error *err)
{
        uint64_t time_ns = now_ns();

        int r = drain(recorder, err);
        if (r < 0)
                return r;

        r = counting_store(recorder->counting);
        if (r < 0)
                return r;

        r = patching_store(recorder->patching);
        if (r < 0)
                return r;

        r = pipeline_flush(recorder->pipeline, time_ns);
        if (r < 0)
                return r;

        return session_output_save(&recorder->output, time_ns, err);
}

/* A sample that was under way when sampling stopped may have gone to either half of the counts. */
static int drain_both_halves(struct recorder *recorder, struct error *err)
{
        int r = capture_drain(recorder->capture, err);
        if (r < 0)
                return r;

        return capture_drain(recorder->capture, err);
}

/* A server that restarts has another PID, and drops out of a recording that was to go on. */
static void note_ended_targets(struct recorder *recorder, uint64_t end_ns)
{
        const struct record_request *request = recorder->request;
        size_t count = request->target_fds.count;
        if (recorder->plan.mode != RECORD_ATTACH || !recorder->first_exit_ns ||
            request->is_temporary)
                return;

        uint64_t planned_end_ns = recorder->running_targets == 0 && request->duration_ns
                                          ? recorder->start_ns + request->duration_ns
                                          : end_ns;
        if (planned_end_ns < recorder->first_exit_ns + NS_PER_S)
                return;

        session_writer_note(recorder->output.session.writer,
                            "%zu of %zu attached process%s ended early, from %s on; a successor is "
                            "here only if a recorded process started it (-u follows a unit "
                            "through a restart)",
                            count - recorder->running_targets, count, count > 1 ? "es" : "",
                            format_duration(recorder->first_exit_ns - recorder->start_ns).text);
}

static int commit_last(struct recorder *recorder, bool is_complete, uint64_t end_ns,
                       struct error *err)
{
        int r = stop_counting(recorder, /* is_early= */ false);
        if (r < 0)
                return r;

        r = pipeline_finish(recorder->pipeline, end_ns);
        if (r < 0)
                return r;

        if (recorder->delay_timer)
                session_writer_note(recorder->output.session.writer,
                                    "the recording ended within its --delay of %s, before "
                                    "sampling began",
                                    format_duration(recorder->request->delay_ns).text);
        note_ended_targets(recorder, end_ns);
        if (recorder->first_exit_ns && recorder->running_targets == 0)
                pipeline_note_survivors(recorder->pipeline);
        return session_output_commit(&recorder->output, is_complete ? "complete" : "interrupted",
                                     end_ns, err);
}

/* What has been collected is committed even if the last drain fails. */
static int save_the_rest(struct recorder *recorder, enum recording_end end, uint64_t end_ns,
                         struct error *err)
{
        int drain_result = drain_both_halves(recorder, err);

        priority_make_normal();
        int r = commit_last(recorder, /* is_complete= */ end == END_COMPLETE && drain_result >= 0,
                            end_ns, err);
        return drain_result < 0 ? drain_result : r;
}

/* `problem` is NULL unless that is why the recording ends. */
static void finish(struct recorder *recorder, enum recording_end end, const char *problem)
{
        struct session_output *output = &recorder->output;
        struct store_path path;
        struct error saving = { 0 }, sealing = { 0 };
        if (recorder->has_finished)
                return;

        recorder->has_finished = true;
        remove_sources(recorder);

        recorder->observer.ending(recorder->observer.context);
        remove_probes(recorder);

        int snapshot_result = output->is_paused ? 0 : capture_snapshot(recorder->capture);
        capture_enable(recorder->capture, /* enabled= */ false);

        uint64_t elapsed_ns = now_ns() - recorder->start_ns;
        uint64_t end_ns =
                recorder->start_ns + MIN(elapsed_ns, recorder->request->duration_ns ?: UINT64_MAX);
        if (end == END_DISCARDED) {
                session_output_discard(output);
                recorder->observer.finished(recorder->observer.context, /* path= */ "",
                                            /* problem= */ "");
                return;
        }

        if (problem)
                session_writer_note(output->session.writer, "the recording ended early: %s",
                                    problem);

        /* The session is sealed whatever fails, and the first failure is the one to report. */
        int r = save_the_rest(recorder, end, end_ns, &saving);
        if (r < 0 && !problem)
                problem = error_message(&saving, r);
        if (snapshot_result < 0 && !problem)
                problem = error_message(&saving, snapshot_result);

        r = session_output_seal(output, &path, &sealing);
        if (r < 0 && !problem)
                problem = error_message(&sealing, r);

        recorder->observer.finished(recorder->observer.context, path.text, problem ?: "");
}

void recorder_finish(struct recorder *recorder, enum recording_end end)
{
        finish(recorder, end, /* problem= */ NULL);
}

/* Ends the recording if `result` is a failure that has no message of its own. Returns what an event
 * handler should. */
static int finish_on_error(struct recorder *recorder, int result)
{
        if (result < 0)
                finish(recorder, END_INTERRUPTED, strerror(-result));
        return 0;
}

/* The steps that came before a pause have to reach the pipeline before the pause does. */
static int begin_pause(struct recorder *recorder)
{
        capture_enable(recorder->capture, /* enabled= */ false);
        session_output_pause(&recorder->output, /* paused= */ true, now_ns());

        patching_pause(recorder->patching, /* paused= */ true);
        int r = counting_pause(recorder->counting);
        if (r < 0)
                return r;

        r = capture_urgent(recorder->capture);
        pipeline_pause(recorder->pipeline, /* paused= */ true, now_ns());
        return r;
}

/* Takes stock of what the targets are doing and holding, as sampling begins or resumes. */
static int take_stock(struct recorder *recorder)
{
        int r = capture_snapshot(recorder->capture);
        if (r < 0)
                return r;

        return recorder->resident_check ? resident_check_begin(recorder->resident_check) : 0;
}

static int end_pause(struct recorder *recorder)
{
        int r = capture_changes(recorder->capture);
        if (r < 0)
                return r;

        r = counting_resume(recorder->counting);
        if (r < 0)
                return r;

        patching_pause(recorder->patching, /* paused= */ false);
        capture_enable(recorder->capture, /* enabled= */ true);
        session_output_pause(&recorder->output, /* paused= */ false, now_ns());
        pipeline_pause(recorder->pipeline, /* paused= */ false, now_ns());
        return take_stock(recorder);
}

static int set_paused(struct recorder *recorder, bool paused, struct error *err)
{
        int r = paused ? begin_pause(recorder) : end_pause(recorder);
        if (r < 0)
                return r;

        return save(recorder, err);
}

void recorder_pause(struct recorder *recorder, bool paused)
{
        struct error err = { 0 };
        if (recorder->has_finished)
                return;

        /* Whoever pauses or resumes during a delay has taken over. */
        if (recorder->delay_timer)
                log_ignored(sd_event_source_set_enabled(take_pointer(recorder->delay_timer),
                                                        SD_EVENT_OFF),
                            NULL, "ending the delay");
        if (paused == recorder->output.is_paused)
                return;

        int r = set_paused(recorder, paused, &err);
        if (r < 0)
                finish(recorder, END_INTERRUPTED, error_message(&err, r));
}

static int rearm(sd_event_source *timer, uint64_t delay_us)
{
        int r = sd_event_source_set_time(timer, now_ns() / NS_PER_US + delay_us);
        if (r < 0)
                return r;

        return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

/* Collects the samples, and once a second saves them. */
static int drain_and_rearm(struct recorder *recorder, sd_event_source *timer, struct error *err)
{
        uint64_t interval_ns = recorder->plan.drain_interval_ns;

        int r = rearm(timer, interval_ns / NS_PER_US);
        if (r < 0)
                return r;

        recorder->drains++;
        bool is_time_to_save = recorder->drains % (NS_PER_S / interval_ns) == 0;
        r = is_time_to_save ? save(recorder, err) : drain(recorder, err);
        if (r < 0)
                return r;

        r = counting_follow(recorder->counting);
        if (r < 0)
                return r;

        r = patching_serve(recorder->patching);
        if (r < 0)
                return r;

        return pipeline_name(recorder->pipeline);
}

static int on_drain_time(sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct recorder *recorder = context;
        struct error err = { 0 };

        int r = drain_and_rearm(recorder, timer, &err);

        struct recorder_progress progress = {
                .elapsed_ns = now_ns() - recorder->start_ns,
                .samples = pipeline_total(recorder->pipeline, /* event= */ 0).count,
                .lost = recorder->output.summary.events[0].lost,
        };
        recorder->observer.progress(recorder->observer.context, &progress);

        if (r < 0)
                finish(recorder, END_INTERRUPTED, error_message(&err, r));
        return 0;
}

static uint64_t next_period_hold_ns(const struct recorder *recorder)
{
        return period_hold_ns(recorder->plan.frequency, drand48());
}

static int on_period_time(sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct recorder *recorder = context;

        capture_vary_periods(recorder->capture);
        return finish_on_error(recorder, rearm(timer, next_period_hold_ns(recorder) / NS_PER_US));
}

static int on_resident_check_time(sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct recorder *recorder = context;
        uint64_t delay_ns = recorder->plan.drain_interval_ns;

        int r = recorder->output.is_paused
                        ? 0
                        : resident_check_run(recorder->resident_check, &delay_ns);
        if (r < 0)
                return finish_on_error(recorder, r);

        return finish_on_error(recorder, rearm(timer, delay_ns / NS_PER_US));
}

static int take_changes(struct recorder *recorder)
{
        int r = capture_changes(recorder->capture);
        if (r < 0)
                return r;

        return counting_follow(recorder->counting);
}

/* The first change after a quiet time is taken at once. Those that follow it gather until the batch
 * timer fires, so that a burst does not wake the recorder for each. */
static int on_changes(sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                      void *context)
{
        struct recorder *recorder = context;

        int r = sd_event_source_set_enabled(source, SD_EVENT_OFF);
        if (r < 0)
                return finish_on_error(recorder, r);

        r = rearm(recorder->batch_timer, CHANGE_BATCH_US);
        if (r < 0)
                return finish_on_error(recorder, r);

        return finish_on_error(recorder, take_changes(recorder));
}

static int on_batch_end(_unused_ sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct recorder *recorder = context;

        int r = sd_event_source_set_enabled(recorder->changes, SD_EVENT_ON);
        if (r < 0)
                return finish_on_error(recorder, r);

        return finish_on_error(recorder, take_changes(recorder));
}

static int on_urgent(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                     void *context)
{
        struct recorder *recorder = context;
        return finish_on_error(recorder, capture_urgent(recorder->capture));
}

static int on_cgroup_change(_unused_ sd_event_source *source, _unused_ int fd,
                            _unused_ uint32_t events, void *context)
{
        struct recorder *recorder = context;
        return finish_on_error(recorder, capture_follow_cgroup(recorder->capture));
}

static int on_delay_end(_unused_ sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        recorder_pause(context, /* paused= */ false);
        return 0;
}

static int on_names(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                    void *context)
{
        struct recorder *recorder = context;
        return finish_on_error(recorder, pipeline_name(recorder->pipeline));
}

static int on_probe_plan(_unused_ sd_event_source *source, _unused_ int fd,
                         _unused_ uint32_t events, void *context)
{
        struct recorder *recorder = context;
        return finish_on_error(recorder, counting_follow(recorder->counting));
}

static int on_patcher(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                      void *context)
{
        struct recorder *recorder = context;
        return finish_on_error(recorder, patching_serve(recorder->patching));
}

static int on_count_time_up(_unused_ sd_event_source *timer, _unused_ uint64_t time_us,
                            void *context)
{
        return finish_on_error(context, stop_counting_early(context));
}

static int on_target_exit(sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                          void *context)
{
        struct recorder *recorder = context;

        assert(recorder->running_targets > 0);

        log_ignored(sd_event_source_set_enabled(source, SD_EVENT_OFF), NULL,
                    "ceasing to watch a target that has ended");
        if (!recorder->first_exit_ns)
                recorder->first_exit_ns = now_ns();
        if (--recorder->running_targets == 0)
                recorder_finish(recorder, END_COMPLETE);
        return 0;
}

static int on_time_up(_unused_ sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        recorder_finish(context, END_COMPLETE);
        return 0;
}

static int watch(struct recorder *recorder, int fd, uint32_t events, sd_event_io_handler_t handler)
{
        if (vector_push(&recorder->sources, NULL) < 0)
                return -ENOMEM;
        return sd_event_add_io(recorder->event, vector_last(&recorder->sources), fd, events,
                               handler, recorder);
}

static int set_timer(struct recorder *recorder, uint64_t time_ns, sd_event_time_handler_t handler)
{
        const uint64_t accuracy_us = 500;
        if (vector_push(&recorder->sources, NULL) < 0)
                return -ENOMEM;
        return sd_event_add_time(recorder->event, vector_last(&recorder->sources), CLOCK_MONOTONIC,
                                 time_ns / NS_PER_US, accuracy_us, handler, recorder);
}

static int watch_capture(struct recorder *recorder)
{
        int r = watch(recorder, capture_changes_fd(recorder->capture), EPOLLIN, on_changes);
        if (r < 0)
                return r;
        recorder->changes = *vector_last(&recorder->sources);

        r = set_timer(recorder, recorder->start_ns, on_batch_end);
        if (r < 0)
                return r;
        recorder->batch_timer = *vector_last(&recorder->sources);

        /* The ring polls as readable whenever it holds anything. Edge triggering leaves only the
         * wake-ups that BPF asks for. */
        r = watch(recorder, capture_urgent_fd(recorder->capture), EPOLLIN | EPOLLET, on_urgent);
        if (r < 0)
                return r;

        if (capture_cgroup_fd(recorder->capture) >= 0) {
                r = watch(recorder, capture_cgroup_fd(recorder->capture), EPOLLIN,
                          on_cgroup_change);
                if (r < 0)
                        return r;
        }

        r = recorder->resident_check
                    ? set_timer(recorder, recorder->start_ns, on_resident_check_time)
                    : 0;
        if (r < 0)
                return r;

        r = set_timer(recorder, recorder->start_ns + FIRST_DRAIN_NS, on_drain_time);
        if (r < 0)
                return r;

        return set_timer(recorder, recorder->start_ns + next_period_hold_ns(recorder),
                         on_period_time);
}

static int watch_probes(struct recorder *recorder)
{
        const struct record_request *request = recorder->request;

        if (recorder->counting) {
                int r = watch(recorder, counting_poll_fd(recorder->counting), EPOLLIN | EPOLLET,
                              on_probe_plan);
                if (r < 0)
                        return r;
        }

        if (recorder->patching) {
                int r = watch(recorder, patching_poll_fd(recorder->patching), EPOLLIN, on_patcher);
                if (r < 0)
                        return r;
        }

        if (!request->count_for_ns || request->count_for_ns >= (request->duration_ns ?: UINT64_MAX))
                return 0;
        return set_timer(recorder, recorder->start_ns + request->count_for_ns, on_count_time_up);
}

/* A series that is resumed has had its delay. */
static int watch_delay(struct recorder *recorder)
{
        const struct record_request *request = recorder->request;
        if (!request->delay_ns || request->series_id)
                return 0;

        int r = set_timer(recorder, recorder->start_ns + request->delay_ns, on_delay_end);
        if (r < 0)
                return r;

        recorder->delay_timer = *vector_last(&recorder->sources);
        return 0;
}

/* A recording ends when its time is up, or when the last of its target processes has ended. */
static int watch_for_end(struct recorder *recorder)
{
        const struct record_request *request = recorder->request;

        if (request->duration_ns) {
                int r = set_timer(recorder, recorder->start_ns + request->duration_ns, on_time_up);
                if (r < 0)
                        return r;

                r = sd_event_source_set_priority(*vector_last(&recorder->sources),
                                                 SD_EVENT_PRIORITY_IMPORTANT);
                if (r < 0)
                        return r;
        }

        recorder->running_targets =
                recorder->plan.mode == RECORD_CGROUP ? 0 : request->target_fds.count;
        for (size_t i = 0; i < recorder->running_targets; i++) {
                int r = watch(recorder, request->target_fds.items[i], EPOLLIN, on_target_exit);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int add_sources(struct recorder *recorder)
{
        int r = watch_capture(recorder);
        if (r < 0)
                return r;

        r = watch(recorder, pipeline_poll_fd(recorder->pipeline), EPOLLIN, on_names);
        if (r < 0)
                return r;

        r = watch_probes(recorder);
        if (r < 0)
                return r;

        r = watch_delay(recorder);
        if (r < 0)
                return r;

        return watch_for_end(recorder);
}

/* An owner whom root names, as under sudo, is not connected, and has the groups of a login. Looking
 * them up may take a network, so it is done only for --source-dir, which alone needs them. */
static int find_owners_rights(const struct record_request *request, struct rights *out)
{
        _cleanup_(peer_free) struct peer named = { 0 };
        const u32_vector *groups = &request->owner_groups;

        if (request->is_privileged && request->source_folders) {
                int r = peer_of_user(request->owner, request->owner_group, &named);
                if (r < 0)
                        return r;

                groups = &named.groups;
        }

        *out = (struct rights){ .uid = request->owner,
                                .gid = request->owner_group,
                                .group_count = MIN(groups->count, MOST_GROUPS) };
        for (size_t i = 0; i < out->group_count; i++)
                out->groups[i] = groups->items[i];
        return 0;
}

/* Makes the pipeline, the capture and the probes. Nothing is sampled or counted yet. */
static int prepare(struct recorder *recorder, struct error *err)
{
        const struct record_request *request = recorder->request;
        const struct plan *plan = &recorder->plan;
        struct session_writer *writer = recorder->output.session.writer;
        struct pipeline_settings settings = {
                .mode = plan->mode,
                .unwind = plan->unwind,
                .bucket_ns = plan->bucket_ns,
                .stores_source = request->stores_source,
                .source_folders = request->source_folders,
                .working_folder = request->working_folder,
                .is_privileged = request->is_privileged,
                .is_series = request->keep_s > 0,
                .reads_scripts = plan->reads_scripts,
                .memory = { .samples_pages = plan->samples_pages,
                            .heap_every = plan->heap_every,
                            .first_event_id = plan->events.count + 1 },
        };

        int r = find_owners_rights(request, &settings.owner);
        if (r < 0)
                return error_system(err, r, "cannot find the groups of user %u", request->owner);

        r = pipeline_new(writer, settings, &recorder->pipeline, err);
        if (r < 0)
                return r;

        r = capture_open(&recorder->plan, request, &recorder->capture, err);
        if (r < 0)
                return r;

        vector_foreach(pid, capture_first_pids(recorder->capture)) {
                r = pipeline_add_process(recorder->pipeline, *pid);
                if (r < 0)
                        return error_system(err, r, "cannot read process %u", *pid);
        }

        if (plan->samples_pages && resident_check_new(recorder->capture, recorder->pipeline, writer,
                                                      &recorder->resident_check) < 0)
                return error_no_memory(err);

        if (!record_request_counts(request))
                return 0;
        if (request->counts_by_patch)
                return patching_new(request, recorder->pipeline, recorder->capture, writer,
                                    &recorder->patching, err);
        return counting_new(request, recorder->pipeline, writer,
                            capture_target_filter(recorder->capture), &recorder->counting, err);
}

static int start_sampling(struct recorder *recorder)
{
        struct stream_sink sink = pipeline_sink(recorder->pipeline);
        bool is_paused = recorder->output.is_paused;

        if (event_measures_time(recorder->plan.events.items[0].name)) {
                sink = counting_watch_samples(recorder->counting, sink);
                sink = patching_watch_samples(recorder->patching, sink);
        }
        recorder->start_ns = capture_start(recorder->capture, sink, /* enabled= */ !is_paused);
        counting_start(recorder->counting, recorder->start_ns);

        struct capture_ports ports = capture_ports(recorder->capture);
        if (kernel_symbols_are_hidden())
                ports.kernel = (struct kernel_port){ 0 };

        int r = pipeline_start(recorder->pipeline, ports, recorder->start_ns);
        if (r < 0)
                return r;

        r = session_output_begin(&recorder->output, recorder->capture, recorder->pipeline,
                                 recorder->start_ns);
        if (r < 0)
                return r;

        if (is_paused) {
                pipeline_pause(recorder->pipeline, is_paused, recorder->start_ns);
        } else {
                r = take_stock(recorder);
                if (r < 0)
                        return r;
        }

        /* A target that calls `hotline pause` at once has to find itself in the session. */
        if (recorder->plan.mode == RECORD_ATTACH) {
                r = pipeline_flush(recorder->pipeline, recorder->start_ns);
                if (r < 0)
                        return r;
        }
        return add_sources(recorder);
}

static int start(struct recorder *recorder, const struct store_path *store, struct error *err)
{
        struct session_output *output = &recorder->output;

        int r = plan_make(&recorder->plan, recorder->request, err);
        if (r < 0)
                return r;

        r = session_output_open(output, store, recorder->request, &recorder->plan, err);
        if (r < 0)
                return r;

        if (recorder->request->note)
                notes_add(&recorder->plan.notes, "%s", recorder->request->note);
        recorder->plan.lasting_notes = recorder->plan.notes.lines.count;

        r = prepare(recorder, err);
        if (r < 0)
                return r;

        r = start_sampling(recorder);
        if (r < 0)
                return error_system(err, r, "cannot start the recording");

        return session_output_commit(output, session_output_live_state(output), recorder->start_ns,
                                     err);
}

/* Stacks are cut short while the recorder waits for a CPU, and the machines that people profile are
 * busy. An ordinary user's recording gets no more than their own programs would. */
static void raise_priority(struct recorder *recorder)
{
        int r = priority_make_urgent();
        if (r < 0)
                notes_add(&recorder->plan.notes,
                          "the recorder may not raise its priority (%s), so on a busy machine some "
                          "stacks may be short",
                          strerror(-r));
}

int recorder_start(sd_event *event, const struct store_path *store,
                   const struct record_request *request, struct recorder_observer observer,
                   struct recorder **out, struct error *err)
{
        _cleanup_(recorder_freep) struct recorder *recorder = malloc(sizeof(*recorder));
        if (!recorder)
                return error_no_memory(err);
        *recorder = (struct recorder){ .event = event,
                                       .request = request,
                                       .observer = observer,
                                       .output = SESSION_OUTPUT_EMPTY };

        srand48((long)now_ns());
        if (request->is_privileged)
                raise_priority(recorder);

        int r = start(recorder, store, err);
        if (r < 0) {
                session_output_discard(&recorder->output);
                return r;
        }

        *out = take_pointer(recorder);
        return 0;
}
