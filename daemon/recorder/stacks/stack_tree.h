/* Stores each stack once, as a path in a tree of parent links. */
#pragma once

#include "lib/base/hashmap.h"
#include "lib/base/vector.h"
#include "lib/store/writer.h"
#include "lib/unwind/unwind_state.h"

struct stack_link {
        uint64_t key; /* of `nodes` */
        uint32_t node_id;
};

/* Zero it, then set the writer. */
struct stack_tree {
        struct session_writer *writer;
        struct hashmap nodes;
        /* By depth from the root, the last link that was followed. Stacks mostly begin alike, and
         * `nodes` is too large for the CPU's caches. */
        struct stack_link recent[128];
        uint32_t truncation_ids[STACK_END_COUNT];
};

/* Finds the node of the leaf. `frame_ids` starts at the leaf, and is not empty. */
int stack_tree_add(struct stack_tree *tree, const u32_vector *frame_ids, enum stack_end end,
                   uint32_t *node_id);

void stack_tree_free(struct stack_tree *tree);
