/* How many of the selected threads were busy at once. */
#pragma once

#include "query/profile/timeline.h"

typedef VECTOR(struct span) span_vector;

struct concurrency {
        u64_vector running_ns; /* by the number of threads on a CPU */
        u64_vector ready_ns;   /* by the number that were on a CPU, or runnable */
        uint64_t known_ns; /* what they add up to: all but the time in which none was known to be
                              busy, and some were unknown */
        span_vector
                alone; /* the stretches of a millisecond or more with just one of those, in order */
};

/* `out` starts zeroed, and needs concurrency_free() in any case. */
int concurrency_find(const struct timeline *timeline, struct concurrency *out);
void concurrency_free(struct concurrency *concurrency);

/* Appends the stretches in which the thread was on a CPU or runnable, in order. */
int track_list_ready(const struct thread_track *track, span_vector *spans);
