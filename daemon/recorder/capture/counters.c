#include "daemon/recorder/capture/counters.h"

#include <sys/resource.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

enum {
        CPU_TIME = MOST_EVENTS
};

/* A counter is never switched off, because an exec would switch a launched command's on again. What
 * it counts during a pause is left out instead. */
struct counter {
        int fd;
        uint32_t event;                    /* an index, or CPU_TIME */
        struct event_reading total;        /* up to the last pause */
        struct event_reading when_enabled; /* the kernel's own */
};

struct counters {
        struct plan *plan;
        VECTOR(struct counter) list;
        VECTOR(size_t) process_ends; /* where in the list each process's counters end */
        size_t limit;
        bool is_enabled;
        bool has_failed; /* a reading is missing, so no total is right */

        const struct cgroup_watch *cgroup;
        uint64_t busy_ns;              /* up to the last pause */
        uint64_t busy_when_enabled_ns; /* NOT_MEASURED while disabled */
};

static void close_from(struct counters *counters, size_t first)
{
        while (counters->list.count > first)
                closep(&counters->list.items[--counters->list.count].fd);
}

static int open_counter(struct counters *counters, uint32_t event, const struct core_pmu *pmu,
                        pid_t tid, int cpu)
{
        const struct event_type task_clock = { .perf_type = PERF_TYPE_SOFTWARE,
                                               .perf_config = PERF_COUNT_SW_TASK_CLOCK };
        struct perf_event_attr attributes = event_attributes(
                event == CPU_TIME ? &task_clock : &counters->plan->events.items[event], pmu);
        attributes.inherit = true;
        attributes.disabled = attributes.enable_on_exec = counters->plan->mode == RECORD_LAUNCH;

        if (counters->list.count >= counters->limit)
                return -EMFILE;
        if (vector_reserve(&counters->list, 1) < 0)
                return -ENOMEM;

        int fd = event_open(&attributes, tid, cpu);
        if (fd == -ESRCH)
                return 0;
        if (fd < 0)
                return fd;

        counters->list.items[counters->list.count++] = (struct counter){ .fd = fd, .event = event };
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

/* A thread that starts meanwhile may or may not have inherited counters, so that is -EAGAIN. */
static int open_for_threads(struct counters *counters, uint32_t pid)
{
        _cleanup_vector_ u32_vector before = { 0 };
        _cleanup_vector_ u32_vector after = { 0 };
        char folder[32];

        snprintf(folder, sizeof(folder), "/proc/%u/task", pid);
        int r = file_list_numbers(folder, /* suffix= */ "", &before);
        if (r < 0)
                return r;

        vector_foreach(tid, &before) {
                r = open_for_thread(counters, (pid_t)*tid);
                if (r < 0)
                        return r;
        }

        r = file_list_numbers(folder, /* suffix= */ "", &after);
        if (r < 0)
                return r;

        vector_foreach(tid, &after)
                if (!u32_vector_has(&before, *tid))
                        return -EAGAIN;
        return 0;
}

static int open_for_process(struct counters *counters, uint32_t pid)
{
        const int most_tries = 8;
        size_t first = counters->list.count;
        int r = -EAGAIN;

        for (int tries = 0; tries < most_tries && r == -EAGAIN; tries++) {
                close_from(counters, first);
                r = open_for_threads(counters, pid);
        }
        if (r < 0)
                return r;

        return vector_push(&counters->process_ends, counters->list.count);
}

/* Each process has a descriptor already, and half of the rest are kept for binaries. */
static int open_for_processes(struct counters *counters, const u32_vector *pids)
{
        struct rlimit limit;
        if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
                return negative_errno();

        counters->limit = (limit.rlim_cur - MIN(limit.rlim_cur, pids->count)) / 2;
        vector_foreach(pid, pids) {
                int r = open_for_process(counters, *pid);
                if (r < 0)
                        return r;
        }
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

int counters_open(struct plan *plan, const u32_vector *pids, const struct cgroup_watch *cgroup,
                  struct counters **out)
{
        struct counters *counters = malloc(sizeof(*counters));
        if (!counters)
                return -ENOMEM;
        *counters = (struct counters){ .plan = plan,
                                       .cgroup = cgroup,
                                       .busy_when_enabled_ns = NOT_MEASURED };

        int r = open_for_processes(counters, pids);
        if (r < 0) {
                log_ignored(r, NULL, "opening counting events");
                close_from(counters, /* first= */ 0);
                counters->process_ends.count = 0;
                notes_add(&plan->notes, "totals are estimates from the samples: %s",
                          describe_failure(r));
        }

        *out = counters;
        return 0;
}

void counters_free(struct counters *counters)
{
        if (!counters)
                return;

        close_from(counters, /* first= */ 0);
        vector_free(&counters->process_ends);
        vector_free(&counters->list);
        free(counters);
}

/* A running total for a mode without counting events. */
static uint64_t busy_now_ns(const struct counters *counters)
{
        const struct plan *plan = counters->plan;
        struct cpu_times times = { .busy_ns = NOT_MEASURED };

        if (plan->mode == RECORD_CGROUP && !plan->is_limited_to_cpus)
                return cgroup_watch_usage_ns(counters->cgroup);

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

/* Adds what the counter has counted while it was enabled. */
static int add_total(const struct counters *counters, const struct counter *counter,
                     struct event_reading *sum)
{
        struct event_reading now = counter->when_enabled;

        int r = counters->is_enabled ? event_read(counter->fd, &now) : 0;
        if (r < 0)
                return r;

        sum->count += counter->total.count + (now.count - counter->when_enabled.count);
        sum->running_ns +=
                counter->total.running_ns + (now.running_ns - counter->when_enabled.running_ns);
        return 0;
}

void counters_enable(struct counters *counters, bool enabled)
{
        if (enabled == counters->is_enabled)
                return;

        vector_foreach(counter, &counters->list) {
                struct event_reading total = { 0 };

                int r = enabled ? event_read(counter->fd, &counter->when_enabled)
                                : add_total(counters, counter, &total);
                log_ignored(r, NULL, "reading a counter");
                counters->has_failed |= r < 0;
                if (!enabled)
                        counter->total = total;
        }
        counters->is_enabled = enabled;

        counters->busy_ns = busy_so_far_ns(counters);
        counters->busy_when_enabled_ns = enabled ? busy_now_ns(counters) : NOT_MEASURED;
}

static void read_range(const struct counters *counters, size_t first, size_t end,
                       struct counter_totals *out)
{
        struct event_reading sums[CPU_TIME + 1] = { 0 };
        bool is_whole = end > first && !counters->has_failed;

        for (size_t i = first; i < end; i++) {
                const struct counter *counter = &counters->list.items[i];
                is_whole &= add_total(counters, counter, &sums[counter->event]) == 0;
        }

        if (end > first && !is_whole)
                notes_add(&counters->plan->notes,
                          "totals are estimates from the samples: a counter could not be read");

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

void counters_read(const struct counters *counters, struct counter_totals *out)
{
        read_range(counters, /* first= */ 0, counters->list.count, out);
}

void counters_read_process(const struct counters *counters, size_t index,
                           struct counter_totals *out)
{
        const size_t *ends = counters->process_ends.items;

        if (index < counters->process_ends.count)
                read_range(counters, index ? ends[index - 1] : 0, ends[index], out);
        else
                read_range(counters, /* first= */ 0, /* end= */ 0, out);
}
