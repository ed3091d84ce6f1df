/* Totals that do not come from sampling: the targets' CPU time, and their exact count of each
 * event. Processes get inherited counting events. The whole machine and a cgroup have only CPU
 * time. */
#pragma once

#include "daemon/recorder/capture/cgroup_watch.h"
#include "daemon/recorder/capture/plan.h"
#include "lib/store/rows.h"

struct counters;

/* `cgroup` is for RECORD_CGROUP, and must outlive the counters. Where exact totals cannot be had,
 * the plan gains a note and there are none. */
int counters_open(struct plan *plan, const u32_vector *pids, const struct cgroup_watch *cgroup,
                  struct counters **out);
void counters_free(struct counters *counters);

/* They start disabled. In a launch, a process also counts nothing before its exec. */
void counters_enable(struct counters *counters, bool enabled);

/* Each is NOT_MEASURED where it is not known exactly. */
struct counter_totals {
        uint64_t cpu_time_ns;
        uint64_t events[MOST_EVENTS];
};

void counters_read(const struct counters *counters, struct counter_totals *out);

/* The part of one of the processes, with its later children. `index` is its place in `pids`. */
void counters_read_process(const struct counters *counters, size_t index,
                           struct counter_totals *out);
