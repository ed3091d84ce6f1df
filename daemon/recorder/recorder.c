#include "daemon/recorder/recorder.h"

#include <assert.h>
#include <sys/epoll.h>

#include "daemon/recorder/capture/periods.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

enum {
        FIRST_DRAIN_NS = 50000000,
        CHANGE_BATCH_US = 2000,
};

struct recorder {
        sd_event *event;
        struct recorder_observer observer;
        struct collector collector;

        VECTOR(sd_event_source *) sources;
        sd_event_source *changes;
        sd_event_source *batch_timer; /* turns `changes` on again */
        sd_event_source *delay_timer; /* NULL unless sampling has yet to begin by itself */
        struct target_exits exits;
        unsigned drains;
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
        collector_close(&recorder->collector);
        free(recorder);
}

uint32_t recorder_session_id(const struct recorder *recorder)
{
        return recorder->collector.output.session.id;
}

/* `problem` is NULL unless that is why the recording ends. */
static void finish(struct recorder *recorder, enum recording_end how, const char *problem)
{
        if (recorder->has_finished)
                return;

        struct ending ending = {
                .how = how,
                .problem = problem,
                .is_within_delay = recorder->delay_timer != NULL,
                .exits = recorder->exits,
        };
        recorder->has_finished = true;
        remove_sources(recorder);
        ending_run(&ending, &recorder->collector);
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
        if (paused == recorder->collector.output.is_paused)
                return;

        int r = collector_pause(&recorder->collector, paused, &err);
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
        struct collector *collector = &recorder->collector;
        uint64_t interval_ns = collector->plan.drain_interval_ns;

        int r = rearm(timer, interval_ns / NS_PER_US);
        if (r < 0)
                return r;

        recorder->drains++;
        bool is_time_to_save = recorder->drains % (NS_PER_S / interval_ns) == 0;
        r = is_time_to_save ? collector_save(collector, err) : collector_drain(collector, err);
        if (r < 0)
                return r;

        r = exact_counts_work(&collector->counts);
        if (r < 0)
                return r;

        return pipeline_name(collector->pipeline);
}

static int on_drain_time(sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct recorder *recorder = context;
        struct error err = { 0 };

        int r = drain_and_rearm(recorder, timer, &err);

        struct recorder_progress progress = {
                .elapsed_ns = now_ns() - recorder->collector.start_ns,
                .samples = pipeline_total(recorder->collector.pipeline, /* event= */ 0).count,
                .lost = recorder->collector.output.summary.events[0].lost,
        };
        recorder->observer.progress(recorder->observer.context, &progress);

        if (r < 0)
                finish(recorder, END_INTERRUPTED, error_message(&err, r));
        return 0;
}

static uint64_t next_period_hold_ns(const struct recorder *recorder)
{
        return period_hold_ns(recorder->collector.plan.frequency, drand48());
}

static int on_period_time(sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct recorder *recorder = context;

        capture_vary_periods(recorder->collector.capture);
        return finish_on_error(recorder, rearm(timer, next_period_hold_ns(recorder) / NS_PER_US));
}

static int on_resident_check_time(sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct recorder *recorder = context;
        struct collector *collector = &recorder->collector;
        uint64_t delay_ns = collector->plan.drain_interval_ns;

        int r = collector->output.is_paused
                        ? 0
                        : resident_check_run(collector->resident_check, &delay_ns);
        if (r < 0)
                return finish_on_error(recorder, r);

        return finish_on_error(recorder, rearm(timer, delay_ns / NS_PER_US));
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

        return finish_on_error(recorder, collector_take_changes(&recorder->collector));
}

static int on_batch_end(_unused_ sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct recorder *recorder = context;

        int r = sd_event_source_set_enabled(recorder->changes, SD_EVENT_ON);
        if (r < 0)
                return finish_on_error(recorder, r);

        return finish_on_error(recorder, collector_take_changes(&recorder->collector));
}

static int on_urgent(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                     void *context)
{
        struct recorder *recorder = context;
        return finish_on_error(recorder, capture_urgent(recorder->collector.capture));
}

static int on_cgroup_change(_unused_ sd_event_source *source, _unused_ int fd,
                            _unused_ uint32_t events, void *context)
{
        struct recorder *recorder = context;
        return finish_on_error(recorder, capture_follow_cgroup(recorder->collector.capture));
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
        return finish_on_error(recorder, pipeline_name(recorder->collector.pipeline));
}

static int on_counts(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                     void *context)
{
        struct recorder *recorder = context;
        return finish_on_error(recorder, exact_counts_work(&recorder->collector.counts));
}

static int on_count_time_up(_unused_ sd_event_source *timer, _unused_ uint64_t time_us,
                            void *context)
{
        struct recorder *recorder = context;
        return finish_on_error(recorder, exact_counts_stop_early(&recorder->collector.counts));
}

static int on_target_exit(sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                          void *context)
{
        struct recorder *recorder = context;

        assert(recorder->exits.running > 0);

        log_ignored(sd_event_source_set_enabled(source, SD_EVENT_OFF), NULL,
                    "ceasing to watch a target that has ended");
        if (!recorder->exits.first_ns)
                recorder->exits.first_ns = now_ns();
        if (--recorder->exits.running == 0)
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

/* `elapsed_ns` counts from the start of the recording. */
static int set_timer(struct recorder *recorder, uint64_t elapsed_ns,
                     sd_event_time_handler_t handler)
{
        const uint64_t accuracy_us = 500;
        uint64_t time_ns = recorder->collector.start_ns + elapsed_ns;
        if (vector_push(&recorder->sources, NULL) < 0)
                return -ENOMEM;
        return sd_event_add_time(recorder->event, vector_last(&recorder->sources), CLOCK_MONOTONIC,
                                 time_ns / NS_PER_US, accuracy_us, handler, recorder);
}

static int watch_capture(struct recorder *recorder)
{
        struct capture *capture = recorder->collector.capture;

        int r = watch(recorder, capture_changes_fd(capture), EPOLLIN, on_changes);
        if (r < 0)
                return r;
        recorder->changes = *vector_last(&recorder->sources);

        r = set_timer(recorder, /* elapsed_ns= */ 0, on_batch_end);
        if (r < 0)
                return r;
        recorder->batch_timer = *vector_last(&recorder->sources);

        /* The ring polls as readable whenever it holds anything. Edge triggering leaves only the
         * wake-ups that BPF asks for. */
        r = watch(recorder, capture_urgent_fd(capture), EPOLLIN | EPOLLET, on_urgent);
        if (r < 0)
                return r;

        if (capture_cgroup_fd(capture) >= 0) {
                r = watch(recorder, capture_cgroup_fd(capture), EPOLLIN, on_cgroup_change);
                if (r < 0)
                        return r;
        }

        if (recorder->collector.resident_check) {
                r = set_timer(recorder, /* elapsed_ns= */ 0, on_resident_check_time);
                if (r < 0)
                        return r;
        }

        r = set_timer(recorder, FIRST_DRAIN_NS, on_drain_time);
        if (r < 0)
                return r;

        return set_timer(recorder, next_period_hold_ns(recorder), on_period_time);
}

static int watch_counts(struct recorder *recorder)
{
        const struct record_request *request = recorder->collector.request;
        uint32_t events;

        int fd = exact_counts_poll_fd(&recorder->collector.counts, &events);
        if (fd < 0)
                return 0;

        int r = watch(recorder, fd, events, on_counts);
        if (r < 0)
                return r;

        if (!request->count_for_ns || request->count_for_ns >= (request->duration_ns ?: UINT64_MAX))
                return 0;
        return set_timer(recorder, request->count_for_ns, on_count_time_up);
}

/* A series that is resumed has had its delay. */
static int watch_delay(struct recorder *recorder)
{
        const struct record_request *request = recorder->collector.request;
        if (!request->delay_ns || request->series_id)
                return 0;

        int r = set_timer(recorder, request->delay_ns, on_delay_end);
        if (r < 0)
                return r;

        recorder->delay_timer = *vector_last(&recorder->sources);
        return 0;
}

/* A recording ends when its time is up, or when the last of its target processes has ended. */
static int watch_for_end(struct recorder *recorder)
{
        const struct record_request *request = recorder->collector.request;

        if (request->duration_ns) {
                int r = set_timer(recorder, request->duration_ns, on_time_up);
                if (r < 0)
                        return r;

                r = sd_event_source_set_priority(*vector_last(&recorder->sources),
                                                 SD_EVENT_PRIORITY_IMPORTANT);
                if (r < 0)
                        return r;
        }

        recorder->exits.running =
                recorder->collector.plan.mode == RECORD_CGROUP ? 0 : request->target_fds.count;
        for (size_t i = 0; i < recorder->exits.running; i++) {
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

        r = watch(recorder, pipeline_poll_fd(recorder->collector.pipeline), EPOLLIN, on_names);
        if (r < 0)
                return r;

        r = watch_counts(recorder);
        if (r < 0)
                return r;

        r = watch_delay(recorder);
        if (r < 0)
                return r;

        return watch_for_end(recorder);
}

static int start(struct recorder *recorder, const struct store_path *store,
                 const struct record_request *request, struct error *err)
{
        int r = collector_start(&recorder->collector, store, request, &recorder->observer, err);
        if (r < 0)
                return r;

        r = add_sources(recorder);
        if (r < 0)
                return error_system(err, r, "cannot start the recording");
        return 0;
}

int recorder_start(sd_event *event, const struct store_path *store,
                   const struct record_request *request, struct recorder_observer observer,
                   struct recorder **out, struct error *err)
{
        _cleanup_(recorder_freep) struct recorder *recorder = malloc(sizeof(*recorder));
        if (!recorder)
                return error_no_memory(err);
        *recorder = (struct recorder){ .event = event, .observer = observer };

        srand48((long)now_ns());

        int r = start(recorder, store, request, err);
        if (r < 0) {
                collector_discard(&recorder->collector);
                return r;
        }

        *out = take_pointer(recorder);
        return 0;
}
