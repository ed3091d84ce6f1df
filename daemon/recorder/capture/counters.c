#include "daemon/recorder/capture/counters.h"

#include <sys/resource.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        CPU_TIME = MOST_EVENTS
};

struct counter {
        int fd;
        uint32_t event; /* an index, or CPU_TIME */
};

struct counters {
        struct plan *plan;
        VECTOR(struct counter) list;

        int cgroup_fd;
        uint64_t busy_ns;              /* up to the last pause */
        uint64_t busy_when_enabled_ns; /* NOT_MEASURED while disabled */
};

static void close_all(struct counters *counters)
{
        vector_foreach(counter, &counters->list)
                closep(&counter->fd);
        counters->list.count = 0;
}

static int open_counter(struct counters *counters, uint32_t event, const struct core_pmu *pmu,
                        pid_t tid, int cpu)
{
        const struct event_type task_clock = { .perf_type = PERF_TYPE_SOFTWARE,
                                               .perf_config = PERF_COUNT_SW_TASK_CLOCK };
        struct perf_event_attr attributes = event_attributes(
                event == CPU_TIME ? &task_clock : &counters->plan->events.items[event], pmu);
        attributes.inherit = true;
        attributes.enable_on_exec = counters->plan->mode == RECORD_LAUNCH;

        /* Half of the descriptors are kept for binaries. */
        struct rlimit limit;
        if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || counters->list.count >= limit.rlim_cur / 2)
                return -EMFILE;
        if (vector_reserve(&counters->list, 1) < 0)
                return -ENOMEM;

        int fd = event_open(&attributes, tid, cpu);
        if (fd == -ESRCH)
                return 0;
        if (fd < 0)
                return fd;

        counters->list.items[counters->list.count++] = (struct counter){ fd, event };
        return 0;
}

static bool is_cpu_clock(const struct plan *plan, size_t event)
{
        return event_is_clock(&plan->events.items[event]);
}

/* On a hybrid processor, a thread that may run on any CPU needs a counter on each PMU. */
static int open_for_event(struct counters *counters, uint32_t event, pid_t tid, int cpu)
{
        const struct plan *plan = counters->plan;

        if (cpu >= 0)
                return open_counter(counters, event, pmu_of_cpu(&plan->pmus, cpu), tid, cpu);
        if (plan->pmus.count == 0 || !event_is_hardware(&plan->events.items[event]))
                return open_counter(counters, event, /* pmu= */ NULL, tid, cpu);

        vector_foreach(pmu, &plan->pmus) {
                int r = open_counter(counters, event, pmu, tid, cpu);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* `cpu` is -1 for all of them. */
static int open_on_cpu(struct counters *counters, pid_t tid, int cpu)
{
        const struct plan *plan = counters->plan;

        int r = open_counter(counters, CPU_TIME, /* pmu= */ NULL, tid, cpu);
        if (r < 0)
                return r;

        for (size_t event = 0; event < plan->events.count; event++) {
                if (is_cpu_clock(plan, event))
                        continue;

                r = open_for_event(counters, event, tid, cpu);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int open_for_thread(struct counters *counters, pid_t tid)
{
        const struct plan *plan = counters->plan;
        if (!plan->is_limited_to_cpus)
                return open_on_cpu(counters, tid, /* cpu= */ -1);

        vector_foreach(cpu, &plan->cpus) {
                int r = open_on_cpu(counters, tid, (int)*cpu);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int list_threads(const u32_vector *pids, u32_vector *tids)
{
        vector_foreach(pid, pids) {
                char folder[32];
                snprintf(folder, sizeof(folder), "/proc/%u/task", *pid);

                int r = file_list_numbers(folder, "", tids);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* A thread that starts meanwhile may or may not have inherited counters, so that is -EAGAIN. */
static int open_for_processes(struct counters *counters, const u32_vector *pids)
{
        _cleanup_vector_ u32_vector before = { 0 };
        _cleanup_vector_ u32_vector after = { 0 };

        int r = list_threads(pids, &before);
        if (r < 0)
                return r;

        vector_foreach(tid, &before) {
                r = open_for_thread(counters, (pid_t)*tid);
                if (r < 0)
                        return r;
        }

        r = list_threads(pids, &after);
        if (r < 0)
                return r;

        vector_foreach(tid, &after)
                if (!u32_vector_has(&before, *tid))
                        return -EAGAIN;
        return 0;
}

static const char *describe_failure(int code)
{
        if (code == -EAGAIN)
                return "threads were starting too fast to give each a counter";
        if (code == -EMFILE)
                return "there were too few descriptors to give each thread a counter";
        return "the kernel refused counting events";
}

int counters_open(struct plan *plan, const u32_vector *pids, int cgroup_fd, struct counters **out)
{
        const int most_tries = 8;
        struct counters *counters = malloc(sizeof(*counters));
        if (!counters)
                return -ENOMEM;
        *counters = (struct counters){ .plan = plan,
                                       .cgroup_fd = cgroup_fd,
                                       .busy_when_enabled_ns = NOT_MEASURED };

        int r = -EAGAIN;
        for (int tries = 0; tries < most_tries && r == -EAGAIN; tries++) {
                r = open_for_processes(counters, pids);
                if (r < 0)
                        close_all(counters);
                log_ignored(r, NULL, "opening counting events");
        }
        if (r < 0)
                notes_add(&plan->notes, "totals are estimates from the samples: %s",
                          describe_failure(r));

        *out = counters;
        return 0;
}

void counters_free(struct counters *counters)
{
        if (!counters)
                return;

        close_all(counters);
        vector_free(&counters->list);
        free(counters);
}

static uint64_t cgroup_usage_ns(int cgroup_fd)
{
        _cleanup_free_ char *text = NULL;

        int r = file_read(&text, /* size= */ NULL, "/proc/self/fd/%d/cpu.stat", cgroup_fd);
        if (r < 0) {
                log_ignored(r, NULL, "reading the cgroup's cpu.stat");
                return NOT_MEASURED;
        }

        const char *usage = text_after(text, "usage_usec ");
        return usage ? strtoull(usage, NULL, 10) * NS_PER_US : NOT_MEASURED;
}

/* A running total for a mode without counting events. */
static uint64_t busy_now_ns(const struct counters *counters)
{
        const struct plan *plan = counters->plan;
        struct cpu_times times = { .busy_ns = NOT_MEASURED };

        if (plan->mode == RECORD_CGROUP && !plan->is_limited_to_cpus)
                return cgroup_usage_ns(counters->cgroup_fd);

        /* /proc/stat is itself sampled, at each tick, so cpu-clock's samples are the finer. */
        if (plan->mode == RECORD_SYSTEM && !is_cpu_clock(plan, 0))
                log_ignored(machine_cpu_times(&plan->cpus, &times), NULL, "reading /proc/stat");
        return times.busy_ns;
}

static uint64_t busy_so_far_ns(const struct counters *counters)
{
        uint64_t busy_ns = busy_now_ns(counters);
        if (busy_ns == NOT_MEASURED || counters->busy_ns == NOT_MEASURED)
                return NOT_MEASURED;
        return counters->busy_ns + (busy_ns > counters->busy_when_enabled_ns
                                            ? busy_ns - counters->busy_when_enabled_ns
                                            : 0);
}

void counters_enable(struct counters *counters, bool enabled)
{
        vector_foreach(counter, &counters->list)
                log_ignored(event_enable(counter->fd, enabled), NULL,
                            "switching a counter on or off");

        counters->busy_ns = busy_so_far_ns(counters);
        counters->busy_when_enabled_ns = enabled ? busy_now_ns(counters) : NOT_MEASURED;
}

void counters_read(const struct counters *counters, struct counter_totals *out)
{
        struct event_reading sums[CPU_TIME + 1] = { 0 };
        bool is_whole = counters->list.count > 0;

        vector_foreach(counter, &counters->list) {
                struct event_reading reading = { 0 };
                is_whole &= event_read(counter->fd, &reading) == 0;
                sums[counter->event].count += reading.count;
                sums[counter->event].running_ns += reading.running_ns;
        }

        out->cpu_time_ns = is_whole ? sums[CPU_TIME].count : busy_so_far_ns(counters);
        for (size_t event = 0; event < counters->plan->events.count; event++) {
                const struct event_reading *sum =
                        &sums[is_cpu_clock(counters->plan, event) ? CPU_TIME : event];

                /* A counter that was multiplexed ran for less time than its threads did. */
                uint64_t slack_ns = sums[CPU_TIME].running_ns / 100 + NS_PER_MS;
                out->events[event] =
                        is_whole && sum->running_ns + slack_ns >= sums[CPU_TIME].running_ns
                                ? sum->count
                                : NOT_MEASURED;
        }
}
