/* The weighted stacks of waiting time and of wall time, from a session recorded with --threads. */
#pragma once

#include "query/profile/filter.h"
#include "query/profile/kernel_work.h"

/* Zero it to begin. */
struct wall_time {
        /* Stacks that end in one of the scheduler's frames, and where the filter splits waits, a
         * copy of a stack for each system call and object. Their ids follow the session's. */
        node_vector nodes;
        kernel_work_vector works; /* one for each of those */
        struct arena arena;       /* has the names of the objects */

        /* Cut to the filter's range of time, in which a thread's weights add up to its waiting time
         * or to its lifetime, in nanoseconds. A wait is split among buckets, and its count is that
         * of the sampling periods that it lasted, but at least 1. */
        VECTOR(struct sample_row) samples;
        uint64_t bucket_ns;
};

/* `measure` is one of measure_of_threads(). */
int wall_time_build(const struct session *session, const struct filter *filter,
                    const struct measure *measure, struct wall_time *out, struct error *err);
void wall_time_free(struct wall_time *wall);

/* Whether a target spent so little of its time on a CPU that only --threads can explain it. */
bool wall_time_is_unexplained(const struct session *session);
