/* What a recording says of the known work. */
#pragma once

#include "client/doctor/known_work.h"
#include "query/profile/stack_costs.h"

struct observation {
        uint64_t samples;
        uint64_t lost;
        bool has_cycles_and_instructions;

        struct cost parts[PART_COUNT]; /* taken in each part's own function, or on its line */
        uint64_t stacks;               /* the samples of the three shares */
        uint64_t right_stacks;         /* those with every frame, down to the root */

        uint64_t system_calls;           /* samples in the one that the work makes */
        uint64_t misplaced_system_calls; /* samples in one, under a function that makes none */
        bool hides_kernel_names;
};

int observation_make(const struct profile *profile, const struct known_answers *answers,
                     struct observation *out);
