/* Visits the calls of some stacks depth first, each once however many stacks share it. That is how
 * a total can count a sample once without a look at every step of every stack. */
#pragma once

#include "query/profile/stack_costs.h"

struct call_walk_visitor {
        /* On the way in. A negative result ends the walk. */
        int (*enter)(void *context, uint32_t call);
        /* On the way out. `self` is the cost of the stack that ends at the call, and `total` that
         * of every stack that passes through it. */
        int (*leave)(void *context, uint32_t call, const struct cost *self,
                     const struct cost *total);
        void *context;
};

/* Working memory for any number of walks over one profile. Set `profile`, and zero the rest. */
struct call_walk {
        const struct profile *profile;
        VECTOR(struct call_walk_link) links;
        VECTOR(struct call_walk_step) path;
};

/* The stacks must have different leaves, as those of one context have. Those without cost are
 * passed over. CALL_TRUNCATED is visited if a stack ends there, and CALL_ROOT never is. */
int call_walk_stacks(struct call_walk *walk, const struct stack_cost *stacks, size_t count,
                     const struct call_walk_visitor *visitor);
void call_walk_free(struct call_walk *walk);
