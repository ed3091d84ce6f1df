/* How unevenly some threads shared their work, judged round by round. */
#pragma once

#include "query/views/threads/rounds.h"

/* Some of the CPU time that one member spent on the team's work in one round. */
struct work_piece {
        uint32_t round;
        uint32_t track_id;
        uint64_t ns;
        uint64_t doubtful_ns; /* the part that may belong to the next round */
        uint64_t period_ns; /* of the samples that it is estimated from, or 0 if it was measured */
        bool is_idle; /* it has no time, and says that the member waited while others worked */
};

typedef VECTOR(struct work_piece) work_piece_vector;

struct imbalance {
        uint64_t longest_ns; /* the sum over the rounds of the largest share of work */
        uint64_t excess_ns;  /* the sum of how far that share was above an even one, beyond doubt */
        uint64_t unclear_ns; /* the part of `longest_ns` in rounds that were too short to judge */
        uint32_t rounds;     /* in which several members took part */
        bool has_all_rounds; /* or else more may hide in those */
        uint32_t straggler_id; /* the thread that most often had the largest share */
        uint32_t straggler_rounds;
        double mean_members; /* that a round is known to have had, by its length; 0 without work */
};

/* Adds a sample of a member's work. It stands for `period_ns` of CPU time, times its count. */
int work_add_sample(work_piece_vector *pieces, const struct rounds *rounds,
                    const struct thread_track *track, const struct track_sample *sample,
                    uint64_t period_ns);

/* Reorders the pieces. Returns 0 or -ENOMEM. */
int imbalance_judge(const struct timeline *timeline, const struct rounds *rounds,
                    work_piece_vector *pieces, struct imbalance *out);

/* Uneven shares cost nothing unless the members wait for each other. They need not, if each takes
 * more work whenever it is free. `waiting_ns` is the sum over all of them. */
static inline void imbalance_limit(struct imbalance *imbalance, uint64_t waiting_ns, size_t members)
{
        imbalance->excess_ns = MIN(imbalance->excess_ns, waiting_ns / members);
}

/* Whether a team of that size may have had members without work that were not counted. */
static inline bool imbalance_lacks_members(const struct imbalance *imbalance, size_t members)
{
        return imbalance->mean_members > 0 && imbalance->mean_members + 0.5 < (double)members;
}

/* The share of the rounds' length that even shares would save. */
static inline double imbalance_percent(const struct imbalance *imbalance)
{
        return imbalance->longest_ns
                       ? 100 * (double)imbalance->excess_ns / (double)imbalance->longest_ns
                       : NAN;
}
