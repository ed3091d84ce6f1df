#include "query/profile/call_walk.h"

#include <assert.h>

/* By call. All are zero between walks. */
struct call_walk_link {
        uint32_t first_callee;
        uint32_t next_callee; /* of the same caller */
        uint32_t stack;       /* plus one: the one that ends here */
};

struct call_walk_step {
        uint32_t call;
        struct cost below; /* of the callees that the walk has left so far */
};

/* Whether the call is already joined to the root, by way of its callers. */
static bool is_linked(const struct call_walk_link *link)
{
        return link->first_callee || link->stack;
}

static void link_stack(struct call_walk *walk, uint32_t leaf, uint32_t number)
{
        struct call_walk_link *links = walk->links.items;
        bool is_done = is_linked(&links[leaf]);

        assert(!links[leaf].stack);

        links[leaf].stack = number + 1;
        for (uint32_t call = leaf; !is_done && call != CALL_ROOT;) {
                uint32_t caller = walk->profile->calls.items[call].caller;

                is_done = is_linked(&links[caller]);
                links[call].next_callee = links[caller].first_callee;
                links[caller].first_callee = call;
                call = caller;
        }
}

static int enter(struct call_walk *walk, uint32_t call, const struct call_walk_visitor *visitor)
{
        if (vector_push(&walk->path, (struct call_walk_step){ .call = call }) < 0)
                return -ENOMEM;

        return visitor->enter(visitor->context, call);
}

static int leave(struct call_walk *walk, const struct stack_cost *stacks,
                 const struct call_walk_visitor *visitor)
{
        static const struct cost nothing;
        struct call_walk_step *step = &walk->path.items[--walk->path.count];
        struct call_walk_step *caller = step - 1;
        struct call_walk_link *link = &walk->links.items[step->call];
        const struct cost *self = link->stack ? &stacks[link->stack - 1].cost : &nothing;

        cost_add(&step->below, self);
        cost_add(&caller->below, &step->below);
        walk->links.items[caller->call].first_callee = link->next_callee;
        *link = (struct call_walk_link){ 0 };
        return visitor->leave(visitor->context, step->call, self, &step->below);
}

int call_walk_stacks(struct call_walk *walk, const struct stack_cost *stacks, size_t count,
                     const struct call_walk_visitor *visitor)
{
        if (vector_extend_to(&walk->links, walk->profile->calls.count) < 0 ||
            vector_extend_to(&walk->path, 1) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < count; i++)
                if (!cost_is_zero(&stacks[i].cost))
                        link_stack(walk, stacks[i].leaf, i);

        for (;;) {
                uint32_t callee = walk->links.items[vector_last(&walk->path)->call].first_callee;
                if (!callee && walk->path.count == 1)
                        return 0;

                int r = callee ? enter(walk, callee, visitor) : leave(walk, stacks, visitor);
                if (r < 0)
                        return r;
        }
}

void call_walk_free(struct call_walk *walk)
{
        vector_free(&walk->links);
        vector_free(&walk->path);
}
