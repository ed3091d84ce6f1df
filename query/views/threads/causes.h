/* What the threads waited for: each futex, file, pipe and socket, and each other wait by its line.
 */
#pragma once

#include "query/profile/timeline.h"
#include "query/profile/wait_sites.h"

struct cause {
        const char *name; /* work_done, "0x5612e0 (pool.c:83)", "sleep at poll.c:9" */
        const char *kind; /* as wait_kind_name() gives it */
        uint64_t wait_ns;
        uint64_t waits;
        uint64_t longest_ns;

        /* The threads on both sides, by lifetime, with the most waiting time first. */
        u32_vector waiter_ids;
        u32_vector waker_ids;
        u32_vector outsider_ids;

        /* The pair of stacks with the most waiting time. Either may be 0. */
        uint32_t node_id;
        uint32_t waker_node_id;

        uint32_t number; /* in the order in which they were found */
};

struct causes {
        VECTOR(struct cause) list; /* longest first */
        u32_vector main_of_track;  /* by lifetime: the index of what it waited for most, plus one */
        struct arena arena;
};

/* Of the selected threads. `out` starts zeroed, and needs causes_free() in any case. */
int causes_find(const struct timeline *timeline, struct causes *out);
void causes_free(struct causes *causes);

/* "lock", "condition", "semaphore", "barrier", "join", "futex", "sleep", "disk", "pipe"... */
const char *wait_kind_name(const struct timeline *timeline, const struct wait_row *wait);
