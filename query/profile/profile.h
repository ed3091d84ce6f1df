/* A session's samples after the filters. Every view and export takes its numbers from here. */
#pragma once

#include "query/profile/calls.h"
#include "query/profile/cost.h"
#include "query/profile/filter.h"
#include "query/profile/kernel_work.h"
#include "query/profile/trust.h"

struct profile {
        const struct session *session;
        const struct filter *filter;
        byte_vector hidden; /* by location, as calls_find_hidden() gives it */
        call_vector calls;

        /* The measure's weighted stacks, and the samples of the session's other flows if it has
         * them from an event too. `node_id` is the call of the leaf. */
        VECTOR(struct sample_row) samples;
        uint64_t bucket_ns; /* the step of their times */

        /* For each of those, its stack before the frame filters: the id of one of the session's
         * nodes, or past them, of one of the scheduler's, which `scheduler_works` describes. */
        u32_vector stack_ids;
        kernel_work_vector scheduler_works;
        struct arena arena;

        /* For a level: the time that it is taken at, and its course through the filter's range. As
         * in the samples, `node_id` is a call. */
        uint64_t moment_ns;
        level_change_vector changes;

        struct measure measure;
        const struct ratio *ratio;
        uint32_t term_ids[TERM_COUNT]; /* the events of the ratio; 0 for one that is not here */

        struct cost whole; /* 100% */
        struct cost shown; /* the part of it that the frame filters leave */
        struct trust trust;

        /* The profile of the recorded samples, which is this one unless its measure comes from the
         * scheduler. */
        struct profile *on_cpu;
};

/* The session and the filter must outlive the profile. */
int profile_new(const struct session *session, const struct filter *filter, struct profile **out,
                struct error *err);
void profile_free(struct profile *profile);
DEFINE_CLEANUP(struct profile *, profile_free)

static inline const struct location_row *profile_location(const struct profile *profile,
                                                          uint32_t call)
{
        return &profile->session->locations.items[profile->calls.items[call].location];
}

/* As profile_location(), but CALL_ROOT and CALL_TRUNCATED have a zeroed location. */
static inline const struct location_row *profile_location_or_none(const struct profile *profile,
                                                                  uint32_t call)
{
        static const struct location_row none;

        return call_is_step(call) ? profile_location(profile, call) : &none;
}

/* Whether its weights are the periods of a perf event's samples. */
static inline bool profile_is_of_perf_event(const struct profile *profile)
{
        return profile->measure.source == SOURCE_SAMPLES &&
               !profile->session->events.items[profile->measure.event_id].measure_id;
}

/* Whether a profile of samples has those of an event through time. It has a level only as its own
 * measure, at one moment, and no memory where CPUs are chosen. */
bool profile_has_flow(const struct profile *profile, uint32_t event_id);

/* Adds one of the profile's samples to a cost. */
void profile_add_sample(const struct profile *profile, struct cost *cost,
                        const struct sample_row *sample);

/* Fills an empty vector with what the kernel did for each stack, by the ids in `stack_ids`. For a
 * measure of the scheduler's, the filter must split waits. Returns 0 or -ENOMEM. */
int profile_kernel_work(const struct profile *profile, kernel_work_vector *out);

/* The time that the filter leaves of the session. */
struct time_range profile_span(const struct profile *profile);

/* How much of that the costs were spent in. Only wall time goes on through a pause. */
uint64_t profile_length_ns(const struct profile *profile);

/* Each is NAN where it was not measured. */
double profile_percent(const struct profile *profile, const struct cost *cost);
double profile_seconds(const struct profile *profile, const struct cost *cost);

/* What people are shown of a cost. */
static inline struct amount profile_amount(const struct profile *profile, const struct cost *cost)
{
        return measure_amount(&profile->measure, cost->weight);
}

/* What its samples are samples of. */
const char *profile_event_name(const struct profile *profile);
