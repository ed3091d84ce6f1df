/* How well threads shared their work. A team is the threads of a process that have the same hottest
 * function, and a round is a stretch in which at least one of them is always ready to run. */
#pragma once

#include "query/views/threads/concurrency.h"

struct team {
        uint32_t function_id;
        u32_vector track_ids;
        uint32_t rounds;       /* in which several took part */
        uint64_t longest_ns;   /* the sum over those rounds of the largest share of work */
        uint64_t excess_ns;    /* the sum of how far that share was above an even one */
        uint32_t straggler_id; /* the thread that most often had the largest share */
        uint32_t straggler_rounds;
};

struct balance {
        VECTOR(struct team) teams;

        /* Time in which one thread worked alone, other than to finish its share of a round. */
        uint64_t serial_ns;
        uint32_t serial_track_id; /* the thread and the function with most of that time */
        uint32_t serial_function_id;
};

/* `out` starts zeroed, and needs balance_free() in any case. */
int balance_find(const struct timeline *timeline, const struct concurrency *concurrency,
                 struct balance *out);
void balance_free(struct balance *balance);
