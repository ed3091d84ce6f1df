/* When the rounds of a team of threads begin. In a round each member does a share of the work, and
 * then waits for the rest. Rounds come from the hand-overs, and not from who ran when, so they are
 * the same on a busy machine or on one CPU. */
#pragma once

#include "query/profile/timeline.h"

/* One member's work between two hand-overs. It may be preempted, or wait for a lock, in it. */
struct share {
        struct span span;
        struct span busy; /* the part in which it is known to be under way; may be empty */
        uint32_t track_id;
        uint32_t waker_id; /* for SHARE_WOKEN; may be 0 */
        enum share_start {
                SHARE_CONTINUES,      /* after it woke another thread, or as the range begins */
                SHARE_WOKEN,          /* or it was created */
                SHARE_SPUN,           /* after a busy wait, for something unknown */
                SHARE_PASSED_BARRIER, /* after a busy wait for the other members */
        } start;
        bool ends_in_waking;
        bool borders_on_spin; /* so its length is known only to a sample */
};

struct round_start {
        uint64_t time_ns;
        /* A barrier that threads spin at opens unseen, at some time between these two. Where the
         * time is known, they are equal. */
        uint64_t earliest_ns;
};

struct rounds {
        VECTOR(struct share) shares;       /* of all members */
        VECTOR(struct round_start) starts; /* in order; the first is at 0 */
        bool is_estimate;                  /* members spun, so some rounds may have been missed */
};

/* The wake-ups that pass work from one thread to another. Those of a lock do not. */
struct hand_overs {
        const struct timeline *timeline;
        byte_vector is_lock;        /* by object */
        VECTOR(u64_vector) sent_ns; /* by track: when it woke another thread, in order */
};

/* Each `out` starts zeroed, and needs its _free() in any case. They return 0 or -ENOMEM. */
int hand_overs_find(const struct timeline *timeline, struct hand_overs *out);
void hand_overs_free(struct hand_overs *hand_overs);

/* If the members are MPI ranks, only their waits for each other end a share. */
int rounds_find(const struct hand_overs *hand_overs, const u32_vector *track_ids, bool are_ranks,
                struct rounds *out);
void rounds_free(struct rounds *rounds);

static inline size_t rounds_index_at(const struct rounds *rounds, uint64_t time_ns)
{
        return vector_count_up_to(&rounds->starts, time_ns, time_ns) - 1;
}
