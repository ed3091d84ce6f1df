#include "daemon/recorder/recorder.h"

#include <sys/epoll.h>

#include "daemon/recorder/capture/capture.h"
#include "daemon/recorder/capture/periods.h"
#include "daemon/recorder/probes/counting.h"
#include "daemon/recorder/session_output.h"
#include "daemon/recorder/track/kernel_symbols.h"
#include "lib/base/clock.h"
#include "lib/base/priority.h"

enum {
        FIRST_DRAIN_NS = 50000000,
        CHANGES_REST_US = 2000,
};

struct recorder {
        sd_event *event;
        const struct record_request *request;
        struct recorder_observer observer;

        struct plan plan;
        struct session_output output;

        struct pipeline *pipeline;
        struct capture *capture;
        struct counting *counting; /* NULL unless it was asked for */

        VECTOR(sd_event_source *) sources;
        sd_event_source *changes;
        sd_event_source *changes_rest;
        size_t running_targets;
        unsigned drains;
        uint64_t start_ns;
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
        counting_free(recorder->counting);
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

/* Everything that was sampled before the call is in the file afterwards. */
static int save(struct recorder *recorder, struct error *err)
{
        uint64_t time_ns = now_ns();

        int r = capture_drain(recorder->capture, err);
        if (r == 0)
                r = counting_store(recorder->counting)
                            ?: pipeline_flush(recorder->pipeline, time_ns);
        return r ?: session_output_save(&recorder->output, time_ns, err);
}

static int save_the_rest(struct recorder *recorder, enum recording_end end, uint64_t end_ns,
                         struct error *err)
{
        /* A sample that was under way may have gone to either half of the counts. */
        int drained = capture_drain(recorder->capture, err);
        if (drained == 0)
                drained = capture_drain(recorder->capture, err);

        priority_make_normal();
        int r = counting_stop(recorder->counting, false)
                        ?: pipeline_finish(recorder->pipeline, end_ns);
        if (r == 0)
                r = session_output_commit(&recorder->output,
                                          end == END_COMPLETE && drained == 0 ? "complete"
                                                                              : "interrupted",
                                          end_ns, err);
        return drained < 0 ? drained : r;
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
        int r = output->is_paused ? 0 : capture_snapshot(recorder->capture);
        capture_enable(recorder->capture, false);
        counting_enable(recorder->counting, false);
        uint64_t elapsed_ns = now_ns() - recorder->start_ns;
        uint64_t end_ns =
                recorder->start_ns + MIN(elapsed_ns, recorder->request->duration_ns ?: UINT64_MAX);
        if (end == END_DISCARDED) {
                session_output_discard(output);
                recorder->observer.finished(recorder->observer.context, "", "");
                return;
        }

        if (problem)
                session_writer_note(output->session.writer, "the recording ended early: %s",
                                    problem);
        r = save_the_rest(recorder, end, end_ns, &saving) ?: r;
        if (r < 0 && !problem)
                problem = error_message(&saving, r);

        r = session_output_seal(output, &path, &sealing);
        if (r < 0 && !problem)
                problem = error_message(&sealing, r);

        recorder->observer.finished(recorder->observer.context, path.text, problem ?: "");
}

void recorder_finish(struct recorder *recorder, enum recording_end end)
{
        finish(recorder, end, NULL);
}

/* Ends the recording if a step failed. Returns what an event handler should. */
static int check(struct recorder *recorder, int result, const struct error *err)
{
        if (result < 0)
                finish(recorder, END_INTERRUPTED,
                       error_message(err ?: &(struct error){ 0 }, result));
        return 0;
}

void recorder_pause(struct recorder *recorder, bool paused)
{
        struct error err = { 0 };
        if (recorder->has_finished || paused == recorder->output.is_paused)
                return;

        capture_enable(recorder->capture, !paused);
        counting_enable(recorder->counting, !paused);
        session_output_pause(&recorder->output, paused, now_ns());
        int r = paused ? capture_urgent(recorder->capture) : 0;
        pipeline_pause(recorder->pipeline, paused, now_ns());
        if (r == 0 && !paused)
                r = capture_snapshot(recorder->capture);
        check(recorder, r ?: save(recorder, &err), &err);
}

static int rearm(sd_event_source *timer, uint64_t delay_us)
{
        int r = sd_event_source_set_time(timer, now_ns() / NS_PER_US + delay_us);
        return r < 0 ? r : sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static int on_drain_time(sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct recorder *recorder = context;
        struct error err = { 0 };

        uint64_t interval_ns = recorder->plan.drain_interval_ns;

        int r = rearm(timer, interval_ns / NS_PER_US);
        if (r >= 0)
                r = ++recorder->drains % (NS_PER_S / interval_ns) == 0
                            ? save(recorder, &err)
                            : capture_drain(recorder->capture, &err);
        if (r >= 0)
                r = counting_follow(recorder->counting) ?: pipeline_name(recorder->pipeline);

        struct recorder_progress progress = { now_ns() - recorder->start_ns,
                                              pipeline_total(recorder->pipeline, 0).count,
                                              recorder->output.summary.events[0].lost };
        recorder->observer.progress(recorder->observer.context, &progress);
        return check(recorder, r, &err);
}

static uint64_t next_period_hold_ns(const struct recorder *recorder)
{
        return period_hold_ns(recorder->plan.frequency, drand48());
}

static int on_period_time(sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct recorder *recorder = context;

        capture_vary_periods(recorder->capture);
        return check(recorder, rearm(timer, next_period_hold_ns(recorder) / NS_PER_US), NULL);
}

static int take_changes(struct recorder *recorder)
{
        return capture_changes(recorder->capture) ?: counting_follow(recorder->counting);
}

/* The first change after a quiet spell is taken at once, and a burst in batches. */
static int on_changes(sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                      void *context)
{
        struct recorder *recorder = context;

        int r = sd_event_source_set_enabled(source, SD_EVENT_OFF);
        if (r >= 0)
                r = rearm(recorder->changes_rest, CHANGES_REST_US);
        return check(recorder, r < 0 ? r : take_changes(recorder), NULL);
}

static int on_changes_rested(_unused_ sd_event_source *timer, _unused_ uint64_t time_us,
                             void *context)
{
        struct recorder *recorder = context;

        int r = sd_event_source_set_enabled(recorder->changes, SD_EVENT_ON);
        return check(recorder, r < 0 ? r : take_changes(recorder), NULL);
}

static int on_urgent(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                     void *context)
{
        struct recorder *recorder = context;
        return check(recorder, capture_urgent(recorder->capture), NULL);
}

static int on_names(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                    void *context)
{
        struct recorder *recorder = context;
        return check(recorder, pipeline_name(recorder->pipeline), NULL);
}

static int on_probe_plan(_unused_ sd_event_source *source, _unused_ int fd,
                         _unused_ uint32_t events, void *context)
{
        struct recorder *recorder = context;
        return check(recorder, counting_follow(recorder->counting), NULL);
}

static int on_count_time_up(_unused_ sd_event_source *timer, _unused_ uint64_t time_us,
                            void *context)
{
        struct recorder *recorder = context;
        return check(recorder,
                     capture_changes(recorder->capture) ?: counting_stop(recorder->counting, true),
                     NULL);
}

static int on_target_exit(sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                          void *context)
{
        struct recorder *recorder = context;

        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        if (--recorder->running_targets == 0)
                finish(recorder, END_COMPLETE, NULL);
        return 0;
}

static int on_time_up(_unused_ sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        finish(context, END_COMPLETE, NULL);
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

static int add_sources(struct recorder *recorder)
{
        const struct record_request *request = recorder->request;

        int r = watch(recorder, capture_changes_fd(recorder->capture), EPOLLIN, on_changes);
        if (r < 0)
                return r;
        recorder->changes = *vector_last(&recorder->sources);

        r = set_timer(recorder, recorder->start_ns, on_changes_rested);
        if (r < 0)
                return r;
        recorder->changes_rest = *vector_last(&recorder->sources);

        /* The ring polls as readable whenever it holds anything, so only BPF's wake-ups may count.
         */
        r = watch(recorder, capture_urgent_fd(recorder->capture), EPOLLIN | EPOLLET, on_urgent);
        if (r >= 0)
                r = watch(recorder, pipeline_poll_fd(recorder->pipeline), EPOLLIN, on_names);
        if (r >= 0)
                r = set_timer(recorder, recorder->start_ns + FIRST_DRAIN_NS, on_drain_time);
        if (r >= 0)
                r = set_timer(recorder, recorder->start_ns + next_period_hold_ns(recorder),
                              on_period_time);
        if (r >= 0 && recorder->counting)
                r = watch(recorder, counting_poll_fd(recorder->counting), EPOLLIN | EPOLLET,
                          on_probe_plan);
        if (r >= 0 && request->count_for_ns &&
            request->count_for_ns < (request->duration_ns ?: UINT64_MAX))
                r = set_timer(recorder, recorder->start_ns + request->count_for_ns,
                              on_count_time_up);
        if (r >= 0 && request->duration_ns) {
                r = set_timer(recorder, recorder->start_ns + request->duration_ns, on_time_up);
                if (r >= 0)
                        r = sd_event_source_set_priority(*vector_last(&recorder->sources),
                                                         SD_EVENT_PRIORITY_IMPORTANT);
        }

        recorder->running_targets =
                recorder->plan.mode == RECORD_CGROUP ? 0 : request->target_fds.count;
        for (size_t i = 0; i < recorder->running_targets && r >= 0; i++)
                r = watch(recorder, request->target_fds.items[i], EPOLLIN, on_target_exit);
        return MIN(r, 0);
}

static int go_live(struct recorder *recorder, struct error *err)
{
        const struct plan *plan = &recorder->plan;
        struct pipeline_settings settings = { plan->mode,
                                              plan->unwind,
                                              plan->bucket_ns,
                                              recorder->request->stores_source,
                                              recorder->request->is_privileged,
                                              plan->owner,
                                              recorder->request->keep_s > 0,
                                              plan->follows_threads };

        int r = pipeline_new(recorder->output.session.writer, settings, &recorder->pipeline, err);
        if (r == 0)
                r = capture_open(&recorder->plan, recorder->request, &recorder->capture, err);
        if (r < 0)
                return r;

        vector_foreach(pid, capture_first_pids(recorder->capture)) {
                r = pipeline_add_process(recorder->pipeline, *pid);
                if (r < 0)
                        return error_system(err, r, "cannot read process %u", *pid);
        }

        if (record_request_counts(recorder->request))
                r = counting_new(
                        recorder->request, recorder->pipeline, recorder->output.session.writer,
                        capture_target_filter(recorder->capture), &recorder->counting, err);
        if (r < 0)
                return r;

        counting_enable(recorder->counting, true);
        recorder->start_ns = capture_start(recorder->capture, pipeline_sink(recorder->pipeline));
        if (recorder->output.is_paused)
                capture_enable(recorder->capture, false);
        pipeline_start(recorder->pipeline, capture_unwind_port(recorder->capture),
                       kernel_symbols_are_hidden() ? (struct kernel_port){ 0 }
                                                   : capture_kernel_port(recorder->capture),
                       recorder->start_ns);

        r = session_output_begin(&recorder->output, recorder->capture, recorder->pipeline,
                                 recorder->start_ns);
        if (r == 0)
                r = capture_snapshot(recorder->capture) ?: add_sources(recorder);
        return r < 0 ? error_system(err, r, "cannot start the recording")
                     : session_output_commit(&recorder->output,
                                             session_output_live_state(&recorder->output),
                                             recorder->start_ns, err);
}

/* Stacks are cut short while the recorder waits for a CPU, and the machines that people profile are
 * busy. An ordinary user's recording gets no more than their own programs would. */
static void hurry(struct recorder *recorder)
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
                hurry(recorder);

        int r = plan_make(&recorder->plan, request, err);
        if (r == 0)
                r = session_output_open(&recorder->output, store, request, &recorder->plan, err);
        if (r == 0)
                r = go_live(recorder, err);
        if (r < 0) {
                session_output_discard(&recorder->output);
                return r;
        }

        *out = take_pointer(recorder);
        return 0;
}
