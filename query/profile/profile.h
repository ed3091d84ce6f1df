/* A session's samples after the filters. Every view and export takes its numbers from here. */
#pragma once

#include "query/profile/calls.h"
#include "query/profile/cost.h"
#include "query/profile/filter.h"
#include "query/profile/trust.h"

struct profile {
        const struct session *session;
        const struct filter *filter;
        call_vector calls;
        VECTOR(struct sample_row) samples; /* of every event; `node_id` is the call of the leaf */

        uint32_t event_id;  /* of `samples` and `weight` in a cost */
        uint32_t cycles_id; /* 0 where the event was not sampled */
        uint32_t instructions_id;
        double seconds_per_weight; /* NAN unless the event measures time */

        struct cost whole; /* 100% */
        struct cost shown; /* the part of it that the frame filters leave */
        struct trust trust;

        /* For any time but TIME_CPU, `session` is that of `wall_time`, and `on_cpu` is the profile
         * of the recorded samples. Otherwise `on_cpu` is this profile. */
        enum time_kind time_kind;
        struct wall_time *wall_time;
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

/* Adds one of the profile's samples to a cost. */
void profile_add_sample(const struct profile *profile, struct cost *cost,
                        const struct sample_row *sample);

/* The time that the filter leaves of the session. */
struct time_range profile_span(const struct profile *profile);

/* How much of that the costs were spent in. Only wall time goes on through a pause. */
uint64_t profile_length_ns(const struct profile *profile);

/* Each is NAN where it was not measured. */
double profile_percent(const struct profile *profile, const struct cost *cost);
double profile_seconds(const struct profile *profile, const struct cost *cost);

/* Whether a time that the scheduler gives exactly changed by more than runs usually differ. It is
 * false for a time that comes from samples, which needs a test against sampling noise instead. */
bool profile_change_is_clear(const struct profile *profile, bool is_total, double before_s,
                             double after_s);
