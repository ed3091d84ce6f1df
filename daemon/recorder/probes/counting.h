/* Exact counts beside a recording's samples: puts probes on what the targets map, as soon as it is
 * known, and stores their hits. Probes are set for one process at a time, so that no other is
 * slowed. */
#pragma once

#include "daemon/recorder/capture/sampler.h"
#include "daemon/recorder/pipeline.h"

struct counting;

/* Probes the pipeline's processes, or what a launched one is about to map. Refuses patterns that
 * match too much. The arguments must outlive the result. */
int counting_new(const struct record_request *request, struct pipeline *pipeline,
                 struct session_writer *writer, struct target_filter filter, struct counting **out,
                 struct error *err);
void counting_free(struct counting *counting);
DEFINE_CLEANUP(struct counting *, counting_free)

/* Counts from now on, unless the recording starts paused, and no longer than its duration. */
void counting_start(struct counting *counting, uint64_t start_ns);

/* A hit costs as much whether it is counted or not, so a pause takes the probes off, and they are
 * put back before counting_resume() returns. That needs the changes so far. */
int counting_pause(struct counting *counting);
int counting_resume(struct counting *counting);

/* Probes new processes and libraries. Needed after changes, and when the descriptor is readable. */
int counting_follow(struct counting *counting);
int counting_poll_fd(const struct counting *counting);

/* Notes whether the sample fell in a hit. It must be of an event that measures time. */
int counting_weigh_sample(struct counting *counting, const struct sample *sample);

/* Takes the targets' CPU time so far, or NOT_MEASURED, and returns as slowdown_meter_read() does.
 * Needed before the counts are written. */
double counting_measure_slowdown(struct counting *counting, uint64_t cpu_time_ns, double limit);

/* Writes the counts so far. Needed after the changes so far, and before each pipeline_flush(). */
int counting_store(struct counting *counting);

/* Ends the counting at once, without waiting for anything. Only counting_stop() may follow. */
void counting_remove_probes(struct counting *counting);

/* Removes the probes, and writes the last counts. If `is_early`, they are all partial. */
int counting_stop(struct counting *counting, bool is_early);
