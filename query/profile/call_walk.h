/* Visits the calls of some stacks depth first, each once however many stacks share it. That is how
 * a total can count a sample once without a look at every step of every stack. */
#pragma once

#include "query/profile/profile.h"

struct walk_visitor {
        /* On the way in. A negative result ends the walk. */
        int (*enter)(void *context, uint32_t call);
        /* On the way out, with the cost of the stacks that end at the call, and of all that have
         * it. */
        int (*leave)(void *context, uint32_t call, const struct cost *self,
                     const struct cost *total);
        void *context;
};

/* Room for any number of walks over one profile. Set `profile`, and zero the rest. */
struct walk {
        const struct profile *profile;
        VECTOR(struct walk_link) links;
        VECTOR(struct walk_step) path;
};

/* The stacks must have different leaves, as those of one context have. Those without cost are
 * passed over. CALL_TRUNCATED is visited if a stack ends there, and CALL_ROOT never is. */
int walk_stacks(struct walk *walk, const struct stack_cost *stacks, size_t count,
                const struct walk_visitor *visitor);
void walk_free(struct walk *walk);
