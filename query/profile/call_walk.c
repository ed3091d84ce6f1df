#include "query/profile/call_walk.h"

/* By call. All are zero between walks. */
struct walk_link {
        uint32_t first_callee;
        uint32_t next_callee; /* of the same caller */
        uint32_t stack;       /* plus one: the one that ends here */
};

struct walk_step {
        uint32_t call;
        struct cost below;
};

static bool is_linked(const struct walk_link *link)
{
        return link->first_callee || link->stack;
}

static void link_stack(struct walk *walk, uint32_t leaf, uint32_t number)
{
        struct walk_link *links = walk->links.items;
        bool is_done = is_linked(&links[leaf]);

        links[leaf].stack = number + 1;
        for (uint32_t call = leaf; !is_done && call != CALL_ROOT;) {
                uint32_t caller = walk->profile->calls.items[call].caller;

                is_done = is_linked(&links[caller]);
                links[call].next_callee = links[caller].first_callee;
                links[caller].first_callee = call;
                call = caller;
        }
}

static int leave(struct walk *walk, const struct stack_cost *stacks,
                 const struct walk_visitor *visitor)
{
        static const struct cost nothing;
        struct walk_step *step = &walk->path.items[--walk->path.count], *caller = step - 1;
        struct walk_link *link = &walk->links.items[step->call];
        const struct cost *self = link->stack ? &stacks[link->stack - 1].cost : &nothing;

        cost_add(&step->below, self);
        cost_add(&caller->below, &step->below);
        walk->links.items[caller->call].first_callee = link->next_callee;
        *link = (struct walk_link){ 0 };
        return visitor->leave(visitor->context, step->call, self, &step->below);
}

int walk_stacks(struct walk *walk, const struct stack_cost *stacks, size_t count,
                const struct walk_visitor *visitor)
{
        if (vector_extend_to(&walk->links, walk->profile->calls.count) < 0 ||
            vector_extend_to(&walk->path, 1) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < count; i++)
                if (!cost_is_zero(&stacks[i].cost))
                        link_stack(walk, stacks[i].leaf, i);

        int r = 0;
        while (r >= 0) {
                uint32_t callee = walk->links.items[vector_last(&walk->path)->call].first_callee;

                if (callee)
                        r = vector_push(&walk->path, (struct walk_step){ callee })
                                    ?: visitor->enter(visitor->context, callee);
                else if (walk->path.count > 1)
                        r = leave(walk, stacks, visitor);
                else
                        return 0;
        }
        return r;
}

void walk_free(struct walk *walk)
{
        vector_free(&walk->links);
        vector_free(&walk->path);
}
