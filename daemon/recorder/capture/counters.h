/* Totals that do not come from sampling: the targets' CPU time, and their exact count of each
 * event. Processes get inherited counting events. The whole machine and a cgroup have only CPU
 * time. */
#pragma once

#include "daemon/recorder/capture/plan.h"
#include "lib/store/rows.h"

struct counters;

/* `cgroup_fd` is for RECORD_CGROUP, and must stay open. Counting starts disabled, or for a launch
 * at exec. Where exact totals cannot be had, the plan gains a note and there are none. */
int counters_open(struct plan *plan, const u32_vector *pids, int cgroup_fd, struct counters **out);
void counters_free(struct counters *counters);

void counters_enable(struct counters *counters, bool enabled);

/* Each is NOT_MEASURED where it is not known exactly. */
struct counter_totals {
        uint64_t cpu_time_ns;
        uint64_t events[MOST_EVENTS];
};

void counters_read(const struct counters *counters, struct counter_totals *out);
