/* The members of an OpenMP team that have no work. They leave no sample in a region's body, and a
 * thread of the pool that is not in the team waits just as they do. So a thread counts only for a
 * round in which something shows it to be a member, and in which it was free as others worked. */
#pragma once

#include "query/views/threads/imbalance.h"

struct work_sample {
        uint64_t time_ns;
};

/* At that time the thread waited in the region, or another thread woke it from there. */
struct membership {
        uint64_t time_ns;
        uint32_t track_id;
};

/* What was seen of one region. */
struct team_signs {
        VECTOR(struct work_sample) work; /* of all members */
        VECTOR(struct membership) memberships;
};

void team_signs_free(struct team_signs *signs);

/* Appends an idle piece for each member and round. Sorts the signs. Returns 0 or -ENOMEM. */
int idle_members_find(const struct timeline *timeline, const struct rounds *rounds,
                      struct team_signs *signs, work_piece_vector *pieces);
