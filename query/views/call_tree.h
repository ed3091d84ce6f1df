/* Stacks merged by function into a tree, from their roots or from their leaves. */
#pragma once

#include "query/profile/profile.h"

enum call_tree_direction {
        TREE_TOP_DOWN,  /* a node's children are what it calls */
        TREE_BOTTOM_UP, /* a node's children are its callers */
};

/* Zeroed, it asks for the whole tree, top-down. */
struct call_tree_shape {
        enum call_tree_direction direction;

        /* If set, only these functions are on the first level. A stack counts from the outermost of
         * them in a top-down tree, and from the innermost in a bottom-up one. */
        const u32_vector *function_ids;

        /* Leaves out the nodes whose total is below this share of the whole profile. They are never
         * built, which matters because a full bottom-up tree has a node for almost every step of
         * every stack. */
        double least_percent;
        uint32_t most_levels; /* 0 for no limit */
};

struct call_tree_node {
        uint32_t function_id; /* 0 in the root, and in `[truncated]` */
        uint32_t location;    /* any one of the function's that was merged here */
        bool is_inlined;      /* in all that was merged here */

        uint32_t parent;      /* always lower than the node's own index */
        uint32_t level;       /* 0 in the root */
        uint32_t first_child; /* children are adjacent, hottest first */
        uint32_t child_count;
        uint32_t omitted_count; /* children left out by the shape; `total` has their cost */

        /* `total` is the cost of every stack that passes this way. Top-down, `self` is the part
         * spent in this node's function. Bottom-up, it is the part spent in the function on the
         * first level, which is all of it unless the shape names functions. */
        struct cost self;
        struct cost total;
};

/* Node 0 is the root, and holds the sum of the first level. `[truncated]` stands for the callers
 * that a short stack lacks. */
struct call_tree {
        VECTOR(struct call_tree_node) nodes;
};

/* `out` starts zeroed, and needs call_tree_free() in any case. Returns 0 or -ENOMEM. */
int call_tree_build(const struct profile *profile, const struct call_tree_shape *shape,
                    struct call_tree *out);
void call_tree_free(struct call_tree *tree);

/* The node after `index` in depth-first order, or 0 after the last. Start from 0. */
uint32_t call_tree_next(const struct call_tree *tree, uint32_t index);

/* The summed weight of a node's children, of those that were built. */
uint64_t call_tree_children_weight(const struct call_tree *tree, uint32_t index);
