/* How well threads shared their work. A team is the threads of a process that have the same hottest
 * function, or the MPI ranks of a program. OpenMP's threads are judged by region instead. */
#pragma once

#include "query/views/threads/imbalance.h"
#include "query/views/threads/serial.h"

struct team {
        bool is_of_ranks;
        uint32_t function_id; /* the hottest */
        u32_vector track_ids;
        struct imbalance imbalance;
};

struct balance {
        VECTOR(struct team) teams; /* a team may have one member */
};

/* `out` starts zeroed, and needs balance_free() in any case. Returns 0 or -ENOMEM. */
int balance_find(const struct hand_overs *hand_overs, const struct serial *serial,
                 struct balance *out);
void balance_free(struct balance *balance);
