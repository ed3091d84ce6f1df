/* One kind of memory at a glance: over time, and in each of its measures by line of source. */
#pragma once

#include "query/profile/profile.h"

/* The user's own line that is nearest to the leaf of some stacks, or else that leaf. */
struct memory_line {
        const struct location_row *location;
        bool is_own;
        struct cost costs[MEMORY_ROLE_COUNT];
};

struct memory_total {
        bool is_measured;
        struct measure measure;
        struct cost whole; /* as in a profile */
        uint64_t moment_ns;
};

struct memory_use {
        const struct profile *profile;
        struct memory_total totals[MEMORY_ROLE_COUNT];
        level_moment_vector timeline;     /* of what was in use; empty in a merge */
        VECTOR(struct memory_line) lines; /* by their costs, in the order of the roles */
};

/* Turns a request for any measure of one kind of memory, or for none, into one for the measure that
 * memory_use_build() begins with. The default is the heap, unless only the pages have samples. */
int memory_use_choose(const struct session *session, struct measure_request *request,
                      struct error *err);

/* The profile is of that measure. `out` starts zeroed, and needs memory_use_free() in any case. */
int memory_use_build(const struct profile *profile, struct memory_use *out, struct error *err);
void memory_use_free(struct memory_use *use);

/* Gives the indexes of the lines that have a cost in one role, the highest first. Returns 0 or
 * -ENOMEM. */
int memory_use_rank(const struct memory_use *use, enum memory_role role, u32_vector *out);

/* Drops the lines that are among the first `limit` of no role. Returns 0 or -ENOMEM. */
int memory_use_shorten(struct memory_use *use, size_t limit);

/* The highest of the timeline's two weights, from one time up to another. */
struct level_moment memory_use_highest(const struct memory_use *use, uint64_t from_ns,
                                       uint64_t until_ns);

/* A line's share of a total that is not 0. */
static inline double memory_use_percent(const struct memory_use *use,
                                        const struct memory_line *line, enum memory_role role)
{
        return 100.0 * (double)line->costs[role].weight / (double)use->totals[role].whole.weight;
}
