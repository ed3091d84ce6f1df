#include "daemon/recorder/stacks/stack_tree.h"

/* Past this the tree is forgotten, and a stack that comes again is stored again. */
enum {
        MOST_REMEMBERED_NODES = 700000
};

static const struct truncation_row truncations[STACK_END_COUNT] = {
        [STACK_NOT_WALKED] = { 0, "not-walked", "stacks were not walked (--unwind none)" },
        [STACK_FRAME_POINTERS] = { 0, "frame-pointers",
                                   "the chain of frame pointers ended before the root" },
        [STACK_EXEC_OR_EXIT] = { 0, "exec-or-exit",
                                 "the process was in exec or exit, with no user stack" },
        [STACK_TOO_DEEP] = { 0, "too-deep", "the stack had over 1,024 frames" },
        [STACK_NO_MAPPING] = { 0, "no-mapping", "an address was in no known code" },
        [STACK_NO_INFORMATION] = { 0, "no-unwind-information",
                                   "code had no unwind information, and no frame pointer that "
                                   "checked out" },
        [STACK_UNSUPPORTED] = { 0, "unsupported-rule",
                                "an unwind rule needed more than hotline evaluates" },
        [STACK_UNREADABLE] = { 0, "unreadable", "part of the stack could not be read" },
        [STACK_COPY_TOO_SHORT] = { 0, "copy-too-short",
                                   "the walk went beyond the copy of the stack" },
        [STACK_INCONSISTENT] = { 0, "loop", "a frame led back to itself" },
        [STACK_IN_PROBE] = { 0, "in-probe",
                             "the kernel was in the middle of a probe's instruction" },
        [STACK_CODE_REPLACED] = { 0, "code-replaced", "code had just been mapped over other code" },
        [STACK_KERNEL_ENTRY] = { 0, "kernel-entry",
                                 "the kernel was being entered or left, and had the user's "
                                 "registers out of reach" },
};

static uint32_t truncation_id(struct stack_tree *tree, enum stack_end end)
{
        struct truncation_row row = truncations[end];

        if (row.name && !tree->truncation_ids[end])
                tree->truncation_ids[end] =
                        session_writer_put(tree->writer, TABLE_TRUNCATIONS, &row);
        return tree->truncation_ids[end];
}

/* Returns 0 if memory ran out. */
static uint32_t find_node(struct stack_tree *tree, uint64_t key, struct node_row row,
                          enum stack_end end)
{
        uint32_t id = hashmap_get(&tree->nodes, key);
        if (id)
                return id;

        row.truncation_id = row.parent_id ? 0 : truncation_id(tree, end);
        id = session_writer_put(tree->writer, TABLE_NODES, &row);
        return hashmap_put(&tree->nodes, key, id) < 0 ? 0 : id;
}

int stack_tree_add(struct stack_tree *tree, const u32_vector *frame_ids, enum stack_end end,
                   uint32_t *node_id)
{
        uint32_t parent_id = 0;

        if (tree->nodes.count > MOST_REMEMBERED_NODES)
                hashmap_free(&tree->nodes);

        for (size_t depth = 0; depth < frame_ids->count; depth++) {
                struct node_row row = { .parent_id = parent_id,
                                        .frame_id =
                                                frame_ids->items[frame_ids->count - 1 - depth] };
                struct stack_link *link = &tree->recent[depth % ARRAY_SIZE(tree->recent)];

                /* Each way of ending has a tree of its own. */
                uint64_t key = hashmap_pair(parent_id ?: UINT32_MAX - end, row.frame_id);
                if (link->key != key || !link->node_id)
                        *link = (struct stack_link){ key, find_node(tree, key, row, end) };
                parent_id = link->node_id;
                if (!parent_id)
                        return -ENOMEM;
        }

        *node_id = parent_id;
        return 0;
}

void stack_tree_free(struct stack_tree *tree)
{
        hashmap_free(&tree->nodes);
}
