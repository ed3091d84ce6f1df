/* How many of the selected threads were busy at once. */
#pragma once

#include "query/profile/timeline.h"

typedef VECTOR(struct span) span_vector;

struct concurrency {
        u64_vector running_ns; /* by the number of threads on a CPU */
        u64_vector ready_ns;   /* by the number that were on a CPU, or runnable */
        /* What each of those adds up to. It leaves out the time in which some thread's state was
         * unknown, and no other thread was ready. */
        uint64_t known_ns;
        /* The stretches of a millisecond or more in which just one thread was ready, in order. */
        span_vector alone;
};

/* `out` starts zeroed, and needs concurrency_free() in any case. */
int concurrency_find(const struct timeline *timeline, struct concurrency *out);
void concurrency_free(struct concurrency *concurrency);

/* Appends the stretches in which the thread was on a CPU or runnable, in order. */
int concurrency_list_ready(const struct thread_track *track, span_vector *spans);
