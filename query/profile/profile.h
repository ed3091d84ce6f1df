/* A session's samples after the filters. Every view and export takes its numbers from here. */
#pragma once

#include "query/profile/cost.h"
#include "query/profile/filter.h"
#include "query/profile/trust.h"

/* A step of a stack. Inlined functions are steps too, and hidden ones are not. A stack is read from
 * its leaf, by following `caller` for as long as call_is_step() holds. Equal stacks need not share
 * their calls. */
struct call {
        uint32_t caller;   /* always lower than the call's own index */
        uint32_t location; /* an index into the session's locations */
};

/* Where a stack ends. */
enum {
        CALL_ROOT,
        CALL_TRUNCATED
};

static inline bool call_is_step(uint32_t call)
{
        return call > CALL_TRUNCATED;
}

struct profile {
        const struct session *session;
        const struct filter *filter;
        VECTOR(struct call) calls;
        VECTOR(struct sample_row) samples; /* of every event; `node_id` is the call of the leaf */

        uint32_t event_id;  /* of `samples` and `weight` in a cost */
        uint32_t cycles_id; /* 0 where the event was not sampled */
        uint32_t instructions_id;
        double seconds_per_weight; /* NAN unless the event measures time */

        struct cost whole; /* 100% */
        struct cost shown; /* the part of it that --focus and its kin leave */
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

/* Whether a change in time that is measured, and not sampled, is more than runs usually differ. */
bool profile_change_is_plain(const struct profile *profile, bool is_total, double before_s,
                             double after_s);

/* What a view can tell apart. */
enum dimension {
        BY_FUNCTION = 1 << 0,
        BY_LINE = 1 << 1,
        BY_FILE = 1 << 2,
        BY_ADDRESS = 1 << 3,
        BY_MODULE = 1 << 4,
        BY_PROCESS = 1 << 5,
        BY_THREAD = 1 << 6,
        BY_CPU = 1 << 7,
        BY_UNIT = 1 << 8,
        BY_CONTAINER = 1 << 9,
        BY_HOST = 1 << 10,
        BY_CODE = BY_FUNCTION | BY_LINE | BY_FILE | BY_ADDRESS | BY_MODULE,
};

/* Where samples were taken. A field is 0 unless its dimension was asked for. */
struct context {
        uint32_t process_id;
        uint32_t thread_id;
        uint32_t cpu;
        uint32_t member_id; /* some thread of the unit, the container and the host */
};

struct stack_cost {
        uint32_t leaf;    /* a call */
        uint32_t context; /* an index into `contexts` */
        struct cost cost;
};

struct stack_costs {
        VECTOR(struct stack_cost) stacks;
        VECTOR(struct context) contexts;
};

/* Sums the samples by stack, and by any dimensions that are not of code. `out` starts zeroed. */
int profile_sum_stacks(const struct profile *profile, enum dimension by, struct stack_costs *out);
void stack_costs_free(struct stack_costs *costs);
