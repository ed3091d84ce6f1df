/* How many CPUs a profile kept busy over time, and when that was most. */
#pragma once

#include "query/profile/profile.h"

struct cpu_step {
        double busy_s;
        double covered_s; /* of recording; 0 in a gap */
};

struct cpu_use {
        /* Steps are those of the clock, or else count from the start of a short recording. */
        bool is_by_clock;
        uint64_t start_ns; /* since 1970 */
        uint64_t step_ns;
        VECTOR(struct cpu_step) steps; /* none unless there are samples that measure time */

        struct time_range peak; /* the busiest step, and its neighbours that are nearly as busy */
        double peak_cpus;
        double mean_cpus;
};

/* `use` starts zeroed. Without filters, a merged session needs only NEEDS_TIME_SUMS. */
int cpu_use_build(const struct profile *profile, struct cpu_use *use, struct error *err);
void cpu_use_free(struct cpu_use *use);

/* The mean from step `first` up to step `end`, or NAN if nothing was recorded then. */
double cpu_use_mean(const struct cpu_use *use, size_t first, size_t end);

/* The same for one step, and NAN too if so little of it was recorded that the mean is noise. */
double cpu_use_at(const struct cpu_use *use, size_t step);
