#include "daemon/recorder/capture/cpu_events.h"

#include <assert.h>
#include <bpf/bpf.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "daemon/recorder/capture/duty.h"
#include "daemon/recorder/capture/periods.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

/* The kernel takes a shorter period of cpu-clock for this one, and does not say so. */
enum {
        SHORTEST_CLOCK_PERIOD_NS = 10000
};

struct sampling_event {
        int fd;
        int link_fd;
        uint64_t id;
        struct period_sequence periods;
        struct duty duty;
        uint64_t overflows; /* that BPF had seen at the last reading */
};

struct cpu {
        struct sideband_ring ring;
        uint64_t ring_enabled_ns;
        uint64_t checked_overflows; /* of the first event, at the last check for life */
        size_t event_count;
        struct sampling_event events[MOST_EVENTS];
};

struct cpu_events {
        struct plan *plan;
        int program_fd;
        int poll_fd;
        size_t ring_size;
        bool is_enabled;
        VECTOR(struct cpu) cpus; /* by number */
        struct sideband sideband;
        struct cpu_states states;
        const struct stream_sink *sink;
};

static volatile struct event_state *event_state(const struct cpu_events *events, size_t cpu,
                                                size_t index)
{
        assert(cpu < events->states.count && index < SAMPLER_MAX_EVENTS);
        return &events->states.items[cpu].events[index];
}

static void close_sampling(struct cpu *cpu)
{
        for (; cpu->event_count > 0; cpu->event_count--) {
                closep(&cpu->events[cpu->event_count - 1].link_fd);
                closep(&cpu->events[cpu->event_count - 1].fd);
        }
}

static int open_sampling_event(struct cpu_events *events, uint32_t number, size_t index)
{
        const struct plan *plan = events->plan;
        struct cpu *cpu = &events->cpus.items[number];
        const struct event_type *type = &plan->events.items[index];
        struct perf_event_attr attributes = event_attributes(type, pmu_of_cpu(&plan->pmus, number));

        assert(index == cpu->event_count && index < MOST_EVENTS);
        struct sampling_event *event = &cpu->events[cpu->event_count++];
        *event = (struct sampling_event){
                .link_fd = -1,
                .periods = { .mean = plan->periods[index],
                             .shortest = event_is_clock(type) ? SHORTEST_CLOCK_PERIOD_NS : 0,
                             .frequency = plan->frequency,
                             .position = drand48() },
        };

        volatile struct event_state *state = event_state(events, number, index);
        state->period = plan->periods[index] ? period_next(&event->periods) : 0;
        state->last_period = state->last_count = state->next_overflow_is_forced = 0;

        attributes.freq = state->period == 0;
        attributes.sample_period = state->period ?: plan->frequency;
        attributes.sample_type = PERF_SAMPLE_TIME;
        attributes.sample_id_all = true;

        event->fd = event_open(&attributes, /* tid= */ -1, (int)number);
        if (event->fd < 0)
                return event->fd;

        /* The BPF program keeps every sample out of the side-band ring. Only the event's records of
         * throttling go there. */
        if (ioctl(event->fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->ring.fd) < 0 ||
            ioctl(event->fd, PERF_EVENT_IOC_ID, &event->id) < 0)
                return negative_errno();

        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = index);
        event->link_fd = bpf_link_create(events->program_fd, event->fd, BPF_PERF_EVENT, &options);
        if (event->link_fd < 0)
                return event->link_fd;

        return events->is_enabled ? event_enable(event->fd, /* enabled= */ true) : 0;
}

static int open_cpu(struct cpu_events *events, uint32_t number, struct error *err)
{
        const struct plan *plan = events->plan;
        if (vector_extend_to(&events->cpus, number + 1) < 0)
                return error_no_memory(err);

        struct cpu *cpu = &events->cpus.items[number];
        if (sideband_collect(&events->sideband, &cpu->ring, number) < 0)
                return error_no_memory(err);
        close_sampling(cpu);
        sideband_ring_close(&cpu->ring);
        cpu->ring_enabled_ns = 0;

        int r = sideband_ring_open(&cpu->ring, number, events->ring_size);
        if (r < 0)
                return plan_explain_refusal("for mappings", r, err);
        if (epoll_ctl(events->poll_fd, EPOLL_CTL_ADD, cpu->ring.fd,
                      &(struct epoll_event){ .events = EPOLLIN }) < 0)
                return error_errno(err, "cannot watch CPU %u", number);
        if (plan->is_limited_to_cpus && !u32_vector_has(&plan->cpus, number))
                return 0;

        for (size_t i = 0; i < plan->events.count; i++) {
                r = open_sampling_event(events, number, i);
                if (r < 0)
                        return plan_explain_refusal(plan->events.items[i].name, r, err);
        }
        return 0;
}

/* The size of each CPU's side-band ring. */
static size_t choose_ring_size(size_t cpu_count)
{
        const size_t smallest = 64 << 10, largest = 1 << 20, most_in_all = 8 << 20;
        size_t size = largest;

        while (size > smallest && size * cpu_count > most_in_all)
                size /= 2;
        return size;
}

int cpu_events_open(struct plan *plan, struct sampler_handles sampler, struct cpu_events **out,
                    struct error *err)
{
        _cleanup_(cpu_events_freep) struct cpu_events *events = malloc(sizeof(*events));
        if (!events)
                return error_no_memory(err);
        *events = (struct cpu_events){ .plan = plan,
                                       .program_fd = sampler.program,
                                       .states = sampler.cpu_states,
                                       .poll_fd = epoll_create1(EPOLL_CLOEXEC) };
        if (events->poll_fd < 0)
                return error_errno(err, "cannot watch the CPUs");

        _cleanup_vector_ u32_vector online = { 0 };
        int r = machine_online_cpus(&online, err);
        if (r < 0)
                return r;

        events->ring_size = choose_ring_size(online.count);
        vector_foreach(number, &online) {
                r = open_cpu(events, *number, err);
                if (r < 0)
                        return r;
        }

        *out = take_pointer(events);
        return 0;
}

void cpu_events_free(struct cpu_events *events)
{
        if (!events)
                return;

        vector_foreach(cpu, &events->cpus) {
                close_sampling(cpu);
                sideband_ring_close(&cpu->ring);
        }
        vector_free(&events->cpus);
        sideband_free(&events->sideband);
        closep(&events->poll_fd);
        free(events);
}

void cpu_events_enable(struct cpu_events *events, bool enabled)
{
        events->is_enabled = enabled;
        vector_foreach(cpu, &events->cpus)
                for (size_t i = 0; i < cpu->event_count; i++)
                        log_ignored(event_enable(cpu->events[i].fd, enabled), NULL,
                                    "switching a sampling event on or off");
}

int cpu_events_poll_fd(const struct cpu_events *events)
{
        return events->poll_fd;
}

static int pass_change(void *context, const struct change *change)
{
        const struct cpu_events *events = context;
        return events->sink->change(events->sink->context, change);
}

static void take_throttling(void *context, const struct throttling *throttling)
{
        const struct cpu_events *events = context;
        struct cpu *cpu = &events->cpus.items[throttling->cpu];

        for (size_t i = 0; i < cpu->event_count; i++)
                if (cpu->events[i].id == throttling->event_id)
                        duty_throttle(&cpu->events[i].duty, throttling->is_throttled,
                                      throttling->time_ns);
}

uint64_t cpu_events_lost_changes(const struct cpu_events *events)
{
        return events->sideband.lost;
}

int cpu_events_emit_changes(struct cpu_events *events, const struct stream_sink *sink,
                            uint64_t *until_ns)
{
        *until_ns = now_ns();
        for (uint32_t number = 0; number < events->cpus.count; number++) {
                int r = sideband_collect(&events->sideband, &events->cpus.items[number].ring,
                                         number);
                if (r < 0)
                        return r;
        }

        const struct sideband_sink own_sink = { .change = pass_change,
                                                .throttling = take_throttling,
                                                .context = events };
        events->sink = sink;
        return sideband_emit(&events->sideband, *until_ns, &own_sink);
}

static void vary_period(struct cpu_events *events, size_t number, size_t index)
{
        const struct event_type *type = &events->plan->events.items[index];
        struct sampling_event *event = &events->cpus.items[number].events[index];
        volatile struct event_state *state = event_state(events, number, index);

        /* This is read before the clock, or it could be the later of the two. */
        uint64_t overflow_ns = state->last_overflow_ns;
        if (!state->period || !period_may_change(events->plan->frequency, now_ns() - overflow_ns))
                return;

        uint64_t period = period_next(&event->periods);
        if (period == state->period)
                return;

        /* A forced overflow can come before the call returns. Any other is a whole period away,
         * which leaves time to tell BPF of the new period afterwards. */
        state->next_overflow_is_forced = !event_is_hardware(type) && !event_is_clock(type);
        int r = event_set_period(event->fd, period);
        if (r < 0) {
                log_ignored(r, NULL, "changing the period of %s", type->name);
                state->next_overflow_is_forced = false;
                return;
        }
        state->period = period;
}

void cpu_events_vary_periods(struct cpu_events *events)
{
        for (size_t number = 0; number < events->cpus.count; number++)
                for (size_t i = 0; i < events->cpus.items[number].event_count; i++)
                        vary_period(events, number, i);
}

/* A hypervisor can drop a PMU's interrupt. Sampling then stops, since the handler of each interrupt
 * programs the next. Setting the period programs it too. */
static void restart_if_stalled(struct cpu_events *events, struct cpu *cpu, size_t index,
                               const struct event_reading *reading)
{
        const uint64_t most_silent_periods = 8;
        struct sampling_event *event = &cpu->events[index];
        size_t number = cpu - events->cpus.items;
        uint64_t period = event_state(events, number, index)->period;
        uint64_t overflows = event_state(events, number, index)->overflows;
        if (!period)
                return;

        bool is_stalled = overflows == event->overflows && !event->duty.throttled_since_ns &&
                          reading->count - event->duty.last.count > most_silent_periods * period;
        event->overflows = overflows;
        if (!is_stalled)
                return;

        events->plan->has_stalled = true;
        events->states.items[number].suspensions++;

        int r = event_set_period(event->fd, period);
        if (r < 0) {
                log_ignored(r, NULL, "restarting a stalled event on CPU %zu", number);
                return;
        }
        notes_add(&events->plan->notes,
                  "the PMU stopped interrupting and was restarted; "
                  "up to %.1f s went unsampled each time",
                  2.0 * (double)events->plan->drain_interval_ns / NS_PER_S);
}

static void measure_duty(struct cpu_events *events, struct cpu *cpu, size_t index)
{
        struct plan *plan = events->plan;
        struct duty *duty = &cpu->events[index].duty;
        bool is_hardware = event_is_hardware(&plan->events.items[index]);
        struct event_reading reading;

        /* A read interrupts the event's CPU. A software event is never multiplexed, so it is read
         * only once it has been throttled. */
        if (!is_hardware && !duty->was_throttled)
                return;

        int r = event_read(cpu->events[index].fd, &reading);
        if (r < 0) {
                log_ignored(r, NULL, "reading the event %s", plan->events.items[index].name);
                return;
        }

        if (is_hardware)
                restart_if_stalled(events, cpu, index, &reading);
        duty_update(duty, &reading, now_ns());

        if (duty->was_multiplexed)
                notes_add(&plan->notes, "the events took turns on the PMU (multiplexing); their "
                                        "weights are scaled to make up for it");
        if (duty->was_throttled)
                notes_add(&plan->notes, "the kernel throttled sampling; weights are scaled to "
                                        "make up for it, and a lower -F avoids it");
}

void cpu_events_measure_duty(struct cpu_events *events)
{
        vector_foreach(cpu, &events->cpus)
                for (size_t i = 0; i < cpu->event_count; i++)
                        measure_duty(events, cpu, i);
}

uint64_t cpu_events_scale(const struct cpu_events *events, uint32_t cpu, uint32_t event,
                          uint64_t weight)
{
        assert(event < MOST_EVENTS);

        /* The scheduler's steps also come from a CPU that has only just come online. */
        if (cpu >= events->cpus.count)
                return weight;
        return duty_scale(&events->cpus.items[cpu].events[event].duty, weight);
}

/* The kernel turns a CPU's events off for good when it goes offline, and their clocks stop. A read
 * interrupts the CPU, so one that has been taking samples is left alone. */
static bool is_alive(struct cpu *cpu, uint64_t overflows)
{
        bool has_sampled = overflows != cpu->checked_overflows;
        cpu->checked_overflows = overflows;
        if (cpu->ring.header && has_sampled)
                return true;

        struct event_reading reading;
        if (!cpu->ring.header || event_read(cpu->ring.fd, &reading) < 0 ||
            reading.enabled_ns == cpu->ring_enabled_ns)
                return false;

        cpu->ring_enabled_ns = reading.enabled_ns;
        return true;
}

int cpu_events_follow_hotplug(struct cpu_events *events, struct error *err)
{
        _cleanup_vector_ u32_vector online = { 0 };
        int r = machine_online_cpus(&online, err);
        if (r < 0)
                return r;

        bool has_opened_any = false;
        vector_foreach(number, &online) {
                if (*number < events->cpus.count &&
                    is_alive(&events->cpus.items[*number],
                             event_state(events, *number, 0)->overflows))
                        continue;

                /* The CPU may be going offline again. With its ring closed, the next call tries
                 * once more. */
                struct error refusal = { 0 };
                r = open_cpu(events, *number, &refusal);
                if (r < 0) {
                        log_ignored(r, &refusal, "opening the events of CPU %u", *number);
                        if (*number < events->cpus.count)
                                sideband_ring_close(&events->cpus.items[*number].ring);
                        continue;
                }
                notes_add(&events->plan->notes,
                          "CPU %u came online during the recording; up to 3 s of its work may be "
                          "missing",
                          *number);
                has_opened_any = true;
        }
        return has_opened_any;
}
