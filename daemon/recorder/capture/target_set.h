/* The processes that were chosen for a recording, and that exist as it starts. Their later children
 * are BPF's to mark. */
#pragma once

#include "daemon/recorder/capture/sampler.h"

/* Zero it to begin. The two vectors run side by side, and in a launch a process is a run. */
struct target_set {
        u32_vector pids;
        fd_vector fds;
        size_t borrowed_count; /* the first descriptors are the request's */
};

/* Marks the request's targets, and with --children their descendants. What has to be left out gets
 * a note in the plan. */
int target_set_mark(struct target_set *set, struct plan *plan, const struct record_request *request,
                    struct sampler *sampler, struct error *err);

/* A thread that is older than the attach has no mark, and when it calls exec it becomes the group
 * leader, whose mark stands for the process. Does nothing if `pid` is not in the set. */
void target_set_mark_after_exec(const struct target_set *set, struct sampler *sampler,
                                uint32_t pid);

void target_set_free(struct target_set *set);
