/* The chain of work and waits that set the target's length: from its end, back through each
 * wake-up, fork and exit to the thread that caused it. */
#pragma once

#include "query/profile/timeline.h"

struct path_segment {
        struct span span;
        uint32_t track_id;
        enum thread_state state; /* STATE_ACTIVE stands for any time on a CPU */
        uint32_t node_id;        /* where it waited, or where its time on the CPU ended; may be 0 */
};

/* Time on the path that one thread spent in one function: running, or in a wait that no thread of
 * the target ended. Time spent waiting for a CPU is in no function. */
struct path_share {
        uint32_t track_id;
        uint32_t function_id; /* 0 where nothing is known */
        enum thread_state state;
        uint64_t ns;
};

struct critical_path {
        VECTOR(struct path_segment) segments;  /* from the start */
        VECTOR(struct path_share) shares;      /* longest first */
        VECTOR(struct path_share) by_function; /* the same, summed over threads and states */
        VECTOR(struct state_times) by_track;
        struct state_times times;
        uint64_t total_ns;
};

/* `out` starts zeroed, and needs critical_path_free() in any case. */
int critical_path_find(const struct timeline *timeline, struct critical_path *out);
void critical_path_free(struct critical_path *path);
