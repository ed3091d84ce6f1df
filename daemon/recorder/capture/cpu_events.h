/* The perf events of every CPU: a side-band ring on each that is online, and the sampling events,
 * with the BPF program behind them, on each that is recorded. */
#pragma once

#include "daemon/recorder/capture/sampler.h"
#include "daemon/recorder/capture/sideband.h"

struct cpu_events;

/* `plan` must outlive the result, and gains notes as things happen. Sampling starts disabled. */
int cpu_events_open(struct plan *plan, struct sampler_handles sampler, struct cpu_events **out,
                    struct error *err);
void cpu_events_free(struct cpu_events *events);
DEFINE_CLEANUP(struct cpu_events *, cpu_events_free)

void cpu_events_enable(struct cpu_events *events, bool enabled);

/* Readable when a ring has new records. Polling clears that, so a caller that stops watching it for
 * a while must then call cpu_events_emit_changes() in any case. */
int cpu_events_poll_fd(const struct cpu_events *events);

/* Emits every change up to now, and returns that time in `*until_ns`. */
int cpu_events_emit_changes(struct cpu_events *events, const struct stream_sink *sink,
                            uint64_t *until_ns);

/* The number of records of changes that the kernel has dropped so far. */
uint64_t cpu_events_lost_changes(const struct cpu_events *events);

/* Measures multiplexing and throttling since the last call, for cpu_events_scale(). */
void cpu_events_measure_duty(struct cpu_events *events);
uint64_t cpu_events_scale(const struct cpu_events *events, uint32_t cpu, uint32_t event,
                          uint64_t weight);

/* Opens events anew on CPUs that have come online. Returns 1 if there were any. */
int cpu_events_follow_hotplug(struct cpu_events *events, struct error *err);

/* Gives each event that is overflowing the next period of its sequence. */
void cpu_events_vary_periods(struct cpu_events *events);
