#include "daemon/recorder/capture/capture.h"

#include <assert.h>

#include "daemon/recorder/capture/cpu_events.h"
#include "daemon/recorder/capture/drain.h"
#include "daemon/recorder/capture/target_set.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/spawn.h"

struct capture {
        struct plan *plan;
        struct target_set targets;   /* of a launch or an attach */
        u32_vector all_pids;         /* in their place, for a cgroup or the whole machine */
        struct cgroup_watch *cgroup; /* NULL unless one is recorded */
        struct sampler *sampler;
        struct cpu_events *events;
        struct counters *counters;
        struct drain *drain;

        struct stream_sink sink;
        uint64_t start_ns;
        uint64_t changes_until_ns;
        uint64_t next_hotplug_check_ns;
        bool is_enabled;
        bool has_overrun; /* the counters were stopped well after sampling was */
};

static bool has_chosen_processes(const struct capture *capture)
{
        return capture->plan->mode == RECORD_LAUNCH || capture->plan->mode == RECORD_ATTACH;
}

static int take_sideband_change(void *context, const struct change *change)
{
        struct capture *capture = context;

        if (change->type == CHANGE_EXEC && capture->plan->mode == RECORD_ATTACH)
                target_set_mark_after_exec(&capture->targets, capture->sampler, change->pid);
        return capture->sink.change(capture->sink.context, change);
}

int capture_changes(struct capture *capture)
{
        assert(capture->sink.change);

        return cpu_events_emit_changes(
                capture->events,
                &(struct stream_sink){ .change = take_sideband_change, .context = capture },
                &capture->changes_until_ns);
}

/* Makes sure that the sink has every change up to `time_ns`. */
static int catch_up(struct capture *capture, uint64_t time_ns)
{
        return time_ns > capture->changes_until_ns ? capture_changes(capture) : 0;
}

static int take_change(void *context, const struct change *change)
{
        struct capture *capture = context;
        int r = catch_up(capture, change->time_ns);
        if (r < 0)
                return r;

        return capture->sink.change(capture->sink.context, change);
}

static int take_sample(void *context, struct sample *sample)
{
        struct capture *capture = context;
        int r = catch_up(capture, sample->last_ns);
        if (r < 0)
                return r;

        sample->changes_until_ns = capture->changes_until_ns;
        sample->weight =
                cpu_events_scale(capture->events, sample->cpu, sample->event, sample->weight);
        return capture->sink.sample(capture->sink.context, sample);
}

/* Every process is sampled in any case. A mark gives it a place to keep its generation. */
static int mark_everyone(struct capture *capture, struct error *err)
{
        int r = file_list_numbers("/proc", "", &capture->all_pids);
        if (r < 0)
                return error_system(err, r, "cannot list /proc");

        vector_foreach(pid, &capture->all_pids) {
                _cleanup_close_ int pidfd = process_fd_open((pid_t)*pid);
                if (pidfd < 0)
                        continue;

                r = sampler_mark(capture->sampler, pidfd, /* run_id= */ 0);
                log_ignored(r, NULL, "marking process %u", *pid);
        }
        return 0;
}

/* A cgroup that is missing or has just gone is no failure, since another may take its place. */
static int sample_present_cgroup(struct capture *capture)
{
        int folder_fd = cgroup_watch_folder_fd(capture->cgroup);

        int r = folder_fd < 0 ? 0 : sampler_set_cgroup(capture->sampler, folder_fd);
        return r == -ENOENT ? 0 : r;
}

static int watch_cgroup(struct capture *capture, const struct record_request *request,
                        struct error *err)
{
        int r = cgroup_watch_new(request, &capture->plan->notes, &capture->cgroup, err);
        if (r < 0)
                return r;

        r = sample_present_cgroup(capture);
        if (r < 0)
                return error_system(err, r, "cannot sample the cgroup");
        return 0;
}

int capture_open(struct plan *plan, const struct record_request *request, struct capture **out,
                 struct error *err)
{
        _cleanup_(capture_freep) struct capture *capture = calloc(1, sizeof(*capture));
        if (!capture)
                return error_no_memory(err);
        capture->plan = plan;

        int r = sampler_load(plan, &capture->sampler, err);
        if (r < 0)
                return r;

        r = plan->mode == RECORD_CGROUP ? watch_cgroup(capture, request, err) : 0;
        if (r < 0)
                return r;

        r = plan->heap_every ? sampler_listen_to_agent(capture->sampler, request->agent_inode, err)
                             : 0;
        if (r < 0)
                return r;

        struct sampler_handles handles = sampler_handles(capture->sampler);
        r = cpu_events_open(plan, handles, &capture->events, err);
        if (r < 0)
                return r;

        r = has_chosen_processes(capture)
                    ? target_set_mark(&capture->targets, plan, request, capture->sampler, err)
                    : mark_everyone(capture, err);
        if (r < 0)
                return r;

        struct drain_sink sink = { .change = take_change,
                                   .sample = take_sample,
                                   .context = capture };
        r = drain_new(handles.ring, sink, &capture->drain);
        if (r < 0)
                return error_system(err, r, "cannot set up sampling");

        r = counters_open(plan, &capture->targets.pids, capture->cgroup, &capture->counters);
        if (r < 0)
                return error_system(err, r, "cannot set up sampling");

        *out = take_pointer(capture);
        return 0;
}

void capture_free(struct capture *capture)
{
        if (!capture)
                return;

        counters_free(capture->counters);
        cpu_events_free(capture->events);
        drain_free(capture->drain);
        sampler_free(capture->sampler);
        cgroup_watch_free(capture->cgroup);
        target_set_free(&capture->targets);
        vector_free(&capture->all_pids);
        free(capture);
}

const u32_vector *capture_first_pids(const struct capture *capture)
{
        return has_chosen_processes(capture) ? &capture->targets.pids : &capture->all_pids;
}

int capture_list_cgroup(const struct capture *capture, u32_vector *pids)
{
        return cgroup_watch_list_processes(capture->cgroup, pids);
}

struct capture_ports capture_ports(struct capture *capture)
{
        return (struct capture_ports){ .kernel = sampler_kernel_port(capture->sampler),
                                       .unwind = sampler_unwind_port(capture->sampler),
                                       .script = sampler_script_port(capture->sampler) };
}

struct target_filter capture_target_filter(const struct capture *capture)
{
        return sampler_target_filter(capture->sampler);
}

uint64_t capture_start(struct capture *capture, struct stream_sink sink, bool enabled)
{
        assert(capture->start_ns == 0);

        capture->sink = sink;
        capture->is_enabled = enabled;
        cpu_events_enable(capture->events, enabled);
        counters_enable(capture->counters, enabled);

        capture->start_ns = now_ns();
        capture->next_hotplug_check_ns = capture->start_ns + NS_PER_S;
        sampler_set_origin(capture->sampler, capture->start_ns);
        sampler_enable(capture->sampler, enabled);
        return capture->start_ns;
}

void capture_align(struct capture *capture, uint64_t origin_ns)
{
        sampler_set_origin(capture->sampler, origin_ns);
}

/* BPF ends the sampling on time, but the counters run until the recorder gets to stop them. */
static void check_overrun(struct capture *capture)
{
        uint64_t duration_ns = capture->plan->duration_ns;
        uint64_t elapsed_ns = now_ns() - capture->start_ns;
        if (!duration_ns || elapsed_ns <= duration_ns + duration_ns / 50 + 5 * NS_PER_MS)
                return;

        capture->has_overrun = true;
        notes_add(&capture->plan->notes,
                  "totals are estimates from the samples: the recorder was held up, and could not "
                  "stop its counters when the time was up");
}

void capture_enable(struct capture *capture, bool enabled)
{
        if (capture->is_enabled)
                check_overrun(capture);

        capture->is_enabled = enabled;
        sampler_enable(capture->sampler, enabled);
        counters_enable(capture->counters, enabled);
        cpu_events_enable(capture->events, enabled);
}

int capture_snapshot(struct capture *capture)
{
        if (!capture->plan->follows_threads)
                return 0;

        int r = sampler_take_snapshot(capture->sampler);
        if (r < 0)
                return r;

        return drain_ring(capture->drain);
}

int capture_changes_fd(const struct capture *capture)
{
        return cpu_events_poll_fd(capture->events);
}

int capture_urgent_fd(const struct capture *capture)
{
        return sampler_handles(capture->sampler).ring;
}

int capture_urgent(struct capture *capture)
{
        return drain_ring(capture->drain);
}

int capture_cgroup_fd(const struct capture *capture)
{
        return capture->cgroup ? cgroup_watch_poll_fd(capture->cgroup) : -1;
}

/* The CPU time that the samples so far stand for, or 0 if their event is no measure of time. */
static uint64_t sampled_time_ns(const struct capture *capture)
{
        const struct plan *plan = capture->plan;

        if (!plan->events.items[0].measures_time)
                return 0;
        return sampler_totals(capture->sampler).events[0].taken * (NS_PER_S / plan->frequency);
}

int capture_follow_cgroup(struct capture *capture)
{
        if (!capture->cgroup || !cgroup_watch_update(capture->cgroup, sampled_time_ns(capture)))
                return 0;

        int r = sample_present_cgroup(capture);
        if (r < 0)
                return r;

        return capture_snapshot(capture);
}

void capture_vary_periods(struct capture *capture)
{
        cpu_events_vary_periods(capture->events);
}

static int collect_samples(struct capture *capture)
{
        _cleanup_(stack_table_free) struct stack_table stack_map = { 0 };
        struct counts_half half = sampler_flip(capture->sampler);

        int r = sampler_empty_stack_map(capture->sampler, half.number, &stack_map);
        if (r < 0)
                return r;

        r = capture_changes(capture);
        if (r < 0)
                return r;

        cpu_events_measure_duty(capture->events);
        return drain_counts(capture->drain, half, &stack_map);
}

int capture_drain(struct capture *capture, struct error *err)
{
        int r = collect_samples(capture);
        if (r < 0)
                return error_system(err, r, "cannot collect the samples");

        r = capture_follow_cgroup(capture);
        if (r < 0)
                return error_system(err, r, "cannot follow the cgroup");
        if (now_ns() < capture->next_hotplug_check_ns)
                return 0;

        capture->next_hotplug_check_ns = now_ns() + NS_PER_S / 2;
        r = cpu_events_follow_hotplug(capture->events, err);
        if (r <= 0)
                return r;

        /* A CPU came online, and had no ring for its changes until now. */
        return take_change(capture, &(struct change){ .type = CHANGE_GAP, .time_ns = now_ns() });
}

void capture_read_totals(const struct capture *capture, struct capture_totals *out)
{
        counters_read(capture->counters, &out->exact);

        struct cpu_state seen = sampler_totals(capture->sampler);
        out->lost_steps = seen.lost_steps;
        out->peak_rss_bytes = seen.peak_rss_pages * sysconf(_SC_PAGESIZE);
        memcpy(out->memory_losses, seen.memory_losses, sizeof(out->memory_losses));
        out->lost_changes = cpu_events_lost_changes(capture->events);

        /* The counters are no use if they ran past the end of sampling, or counted work that the
         * owner may not see. All ones is NOT_MEASURED. */
        if (seen.withheld || capture->has_overrun)
                memset(&out->exact, 0xff, sizeof(out->exact));
        if (seen.withheld) {
                notes_add(&capture->plan->notes,
                          "a target ran a setuid program or stopped being dumpable, and only root "
                          "may record it from then on");
        }
        plan_check_rate_limit(capture->plan);

        /* The kernel skips samples while the recorder is in a system call on a map. They are the
         * recorder's own, and it is a target only when the whole machine is. */
        for (uint32_t event = 0; event < capture->plan->events.count; event++) {
                out->lost[event] = seen.events[event].lost;
                out->skipped[event] =
                        capture->plan->mode == RECORD_SYSTEM ? seen.events[event].skipped : 0;
        }
}

void capture_read_run(const struct capture *capture, size_t index, struct counter_totals *out)
{
        counters_read_process(capture->counters, index, out);
}

uint64_t capture_exit_status(const struct capture *capture, size_t index)
{
        int status = sampler_exit_status(capture->sampler, index + 1);

        return status < 0 ? NOT_MEASURED : (uint64_t)status;
}
