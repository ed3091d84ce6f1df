/* How far a session can be believed. It covers all of one event's samples, whatever the filters. */
#pragma once

#include "query/profile/calls.h"
#include "query/profile/cost.h"

struct trust {
        uint64_t samples;
        uint64_t folded;                /* in code that several functions share */
        uint64_t lost;                  /* samples */
        uint64_t lost_scheduler_events; /* under --threads */
        uint64_t lost_mapping_records;
        uint64_t scripts_missed; /* taken in script code, and without its frames */
        double complete_pct;     /* NAN without samples, or without stacks */
        double named_pct;
        double slowdown; /* by probes, at least; 0 if none was hit, and NAN if it is unknown */
        bool is_patched; /* the slowdown is by patches, and has a row of its own */

        /* For memory. The gap is what the samples have above the kernel's own figure, on average.
         */
        uint64_t lost_frees;   /* of a level, which they make too high */
        double kernel_gap_pct; /* NAN unless the measure is of pages, and they were compared */
        double kernel_gap_bytes;
        bool is_far_from_kernel;
        bool is_gap_by_chance;      /* it is a large share, but of very little */
        const char *advice_on_heap; /* one of the notes, if the heap is not where the memory is */

        /* What the two percentages come from: all, in whole stacks, and in named functions. */
        uint64_t weight;
        uint64_t whole_weight;
        uint64_t named_weight;

        u64_vector by_truncation; /* samples by id; whole stacks are under 0 */
        u64_vector by_module;     /* samples that were taken in each */

        string_vector notes; /* the recorder's, and what follows from the rows */
        struct arena arena;
};

/* `trust` starts zeroed. Call trust_begin(), trust_count() for each stack, and trust_conclude(). */
int trust_begin(struct trust *trust, const struct session *session);
void trust_count(struct trust *trust, const struct session *session,
                 const struct filtered_node *stack, struct sample_sum sum);
int trust_conclude(struct trust *trust, const struct session *session, uint32_t event_id);

/* For a profile that people will read. The first says where --mine found nothing of the user's. The
 * second asks this machine for the packages that have missing debug information. */
int trust_note_own_code(struct trust *trust, const struct session *session,
                        const struct filter *filter);
int trust_name_debug_packages(struct trust *trust, const struct session *session);

void trust_free(struct trust *trust);

static inline bool trust_has_losses(const struct trust *trust)
{
        return trust->lost || trust->lost_scheduler_events || trust->lost_mapping_records ||
               trust->lost_frees;
}

/* Whether the trust line is to stand out. */
static inline bool trust_is_doubtful(const struct trust *trust)
{
        const double least_complete_pct = 90;

        return trust_has_losses(trust) || trust->complete_pct < least_complete_pct ||
               trust->is_far_from_kernel;
}
