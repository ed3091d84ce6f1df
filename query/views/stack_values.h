/* The cost of each stack in every event, for the formats that hold several numbers a stack. */
#pragma once

#include "query/profile/profile.h"

struct measure {
        const char *name; /* samples, cpu, wait, wall, or that of an event */
        bool is_time;     /* in nanoseconds; the others are counts */
};

struct measured_stack {
        uint32_t leaf;      /* a call */
        uint32_t thread_id; /* 0 unless threads were asked for */
};

enum {
        MEASURE_SAMPLES,
        MEASURE_MAIN
};

/* MEASURE_SAMPLES counts the samples of the profile's event. MEASURE_MAIN is what shares come from:
 * CPU time where that event measures it, or else the event. The other events follow. */
struct measures {
        VECTOR(struct measure) columns;
        VECTOR(struct measured_stack) stacks;
        u64_vector values;
};

/* `out` starts zeroed, and needs measures_free() in any case. Returns 0 or -ENOMEM. */
int measures_build(const struct profile *profile, bool by_thread, struct measures *out);
void measures_free(struct measures *measures);

/* One value for each column. */
static inline uint64_t *measures_of_stack(const struct measures *measures, size_t stack)
{
        return &measures->values.items[stack * measures->columns.count];
}
