/* What this machine's kernel and processors offer. */
#pragma once

#include <linux/perf_event.h>
#include <sys/utsname.h>

#include "lib/base/error.h"
#include "lib/base/vector.h"
#include "lib/control/events.h"

#define PMU_FOLDER "/sys/bus/event_source/devices"

/* One kind of core in a hybrid processor. */
struct core_pmu {
        uint32_t type;
        u32_vector cpus;
};

/* Empty unless there are several kinds. */
typedef VECTOR(struct core_pmu) pmu_vector;

int machine_hybrid_pmus(const char *folder, pmu_vector *out, struct error *err);
void pmu_vector_free(pmu_vector *pmus);

/* The PMU of a CPU, or NULL where there is only one. */
const struct core_pmu *pmu_of_cpu(const pmu_vector *pmus, uint32_t cpu);

bool event_is_hardware(const struct event_type *event);
bool event_is_clock(const struct event_type *event);

/* A disabled event on `pmu`, which may be NULL, with the clock and read format that we use. */
struct perf_event_attr event_attributes(const struct event_type *event, const struct core_pmu *pmu);

/* Returns the descriptor or a negative errno. `tid` and `cpu` are as for perf_event_open(). */
int event_open(const struct perf_event_attr *attributes, pid_t tid, int cpu);

int event_enable(int fd, bool enabled);

/* The kernel drops what it has counted of the current period, and begins a new one. */
int event_set_period(int fd, uint64_t period);

struct event_reading {
        uint64_t count;
        uint64_t enabled_ns;
        uint64_t running_ns;
};

int event_read(int fd, struct event_reading *out);

int machine_online_cpus(u32_vector *out, struct error *err);

struct cpu_times {
        uint64_t busy_ns;   /* outside the idle task */
        uint64_t stolen_ns; /* kept waiting by a hypervisor */
};

/* The sums for these CPUs since boot, in steps of a tick. */
int machine_cpu_times(const u32_vector *cpus, struct cpu_times *out);

/* Returns a string to free, or NULL. */
char *machine_cpu_model(void);

/* Before Linux 6.1.36, reading user memory in a perf interrupt can lock the machine up. */
bool kernel_can_read_user_stacks(const struct utsname *kernel);

/* Whether it is in lockdown's confidentiality mode. */
bool kernel_is_locked_down(void);
