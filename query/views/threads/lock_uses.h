/* The CPU time that went on OpenMP's locks and on spin locks. A thread seldom blocks on those, so
 * its waits do not show what they cost. */
#pragma once

#include "query/profile/timeline.h"

/* The locks that one function takes. */
struct lock_use {
        uint32_t function_id;
        const struct location_row *site; /* its first line that does */
        uint64_t cpu_ns;                 /* of taking them, spinning for them and releasing them */
        uint32_t thread_count;
        uint32_t last_track_id;
};

typedef VECTOR(struct lock_use) lock_use_vector;

/* Of the selected threads. `out` starts empty. Returns 0 or -ENOMEM. */
int lock_uses_find(const struct timeline *timeline, lock_use_vector *out);
