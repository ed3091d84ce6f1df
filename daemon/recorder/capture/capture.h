/* Everything that a recording has in the kernel, behind one interface. */
#pragma once

#include "daemon/recorder/capture/counters.h"
#include "daemon/recorder/capture/sampler.h"

struct capture;

/* Loads BPF and opens the events. Changes are gathered from here on; samples are not yet. The plan
 * and the request's descriptors must outlive the capture. */
int capture_open(struct plan *plan, const struct record_request *request, struct capture **out,
                 struct error *err);
void capture_free(struct capture *capture);
DEFINE_CLEANUP(struct capture *, capture_free)

/* The processes that exist already and may be sampled. */
const u32_vector *capture_first_pids(const struct capture *capture);

/* Appends the processes that are in the recorded cgroup now. */
int capture_list_cgroup(const struct capture *capture, u32_vector *pids);

struct capture_ports capture_ports(struct capture *capture);
struct target_filter capture_target_filter(const struct capture *capture);

/* Starts the recording's clock, and sampling too if `enabled`. Returns the time. */
uint64_t capture_start(struct capture *capture, struct stream_sink sink, bool enabled);

/* Has buckets begin at `origin_ns`, which is in the past, and not at the start. */
void capture_align(struct capture *capture, uint64_t origin_ns);

/* Changes go on being gathered while sampling is off. */
void capture_enable(struct capture *capture, bool enabled);

/* Emits the state of every thread that is followed. Needed whenever sampling begins, and before it
 * ends, for a thread that never left its CPU. */
int capture_snapshot(struct capture *capture);

/* Call capture_changes() when the first descriptor is readable: processes or mappings have changed.
 * Call capture_urgent() for the second: BPF's ring is filling, or a walk needs unwind rows. */
int capture_changes_fd(const struct capture *capture);
int capture_urgent_fd(const struct capture *capture);
int capture_changes(struct capture *capture);
int capture_urgent(struct capture *capture);

/* Call capture_follow_cgroup() when the descriptor is readable: the cgroup may have been removed,
 * or made again. It may be -1, and each drain looks too. */
int capture_cgroup_fd(const struct capture *capture);
int capture_follow_cgroup(struct capture *capture);

/* Gives the events new periods. Needed after each period_hold_ns(). */
void capture_vary_periods(struct capture *capture);

/* Emits every sample that was taken before the call. Needed at the plan's interval. */
int capture_drain(struct capture *capture, struct error *err);

struct capture_totals {
        struct counter_totals exact;
        uint64_t lost_steps;
        uint64_t lost_changes;
        uint64_t lost[MOST_EVENTS];    /* taken, with no room for them */
        uint64_t skipped[MOST_EVENTS]; /* never taken: the kernel did not run the program */
        struct memory_losses memory_losses[MEMORY_METHOD_COUNT];
        uint64_t peak_rss_bytes; /* of the largest chosen process that has ended */
};

void capture_read_totals(const struct capture *capture, struct capture_totals *out);

/* The part of the exact totals that one run of a launch has. The first has index 0. */
void capture_read_run(const struct capture *capture, size_t index, struct counter_totals *out);

/* The same run's exit status, once it has ended, or NOT_MEASURED. */
uint64_t capture_exit_status(const struct capture *capture, size_t index);
