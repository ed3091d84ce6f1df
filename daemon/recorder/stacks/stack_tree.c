#include "daemon/recorder/stacks/stack_tree.h"

#include <assert.h>

/* Past this the tree is forgotten, and a stack that comes again is stored again. */
enum {
        MOST_REMEMBERED_NODES = 700000
};

static const struct truncation_row truncations[STACK_END_COUNT] = {
        [STACK_NOT_WALKED] = { .name = "not-walked",
                               .reason = "stacks were not walked (--unwind none)" },
        [STACK_FRAME_POINTERS] = { .name = "frame-pointers",
                                   .reason = "the chain of frame pointers ended before the root" },
        [STACK_EXEC_OR_EXIT] = { .name = "exec-or-exit",
                                 .reason = "the process was in exec or exit, with no user stack" },
        [STACK_TOO_DEEP] = { .name = "too-deep", .reason = "the stack had over 1,024 frames" },
        [STACK_NO_MAPPING] = { .name = "no-mapping", .reason = "an address was in no known code" },
        [STACK_NO_INFORMATION] = { .name = "no-unwind-information",
                                   .reason = "code had no unwind information, and no frame pointer "
                                             "that "
                                             "checked out" },
        [STACK_UNSUPPORTED] = { .name = "unsupported-rule",
                                .reason = "an unwind rule needed more than hotline evaluates" },
        [STACK_UNREADABLE] = { .name = "unreadable",
                               .reason = "part of the stack could not be read" },
        [STACK_COPY_TOO_SHORT] = { .name = "copy-too-short",
                                   .reason = "the walk went beyond the copy of the stack" },
        [STACK_INCONSISTENT] = { .name = "loop", .reason = "a frame led back to itself" },
        [STACK_IN_PROBE] = { .name = "in-probe",
                             .reason = "the kernel was in the middle of a probe's instruction" },
        [STACK_CODE_REPLACED] = { .name = "code-replaced",
                                  .reason = "code had just been mapped over other code" },
        [STACK_KERNEL_ENTRY] = { .name = "kernel-entry",
                                 .reason =
                                         "the kernel was being entered or left, and had the user's "
                                         "registers out of reach" },
        [STACK_SCRIPT_TOO_DEEP] = { .name = "script-too-deep",
                                    .reason = "the stack had over 256 script frames" },
        [STACK_NO_SCRATCH] = { .name = "no-scratch",
                               .reason = "too many threads were allocating at once" },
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

        assert(frame_ids->count > 0);
        assert(end != STACK_CONTINUES && end < STACK_END_COUNT);

        if (tree->nodes.count > MOST_REMEMBERED_NODES)
                hashmap_free(&tree->nodes);

        for (size_t depth = 0; depth < frame_ids->count; depth++) {
                struct node_row row = { .parent_id = parent_id,
                                        .frame_id =
                                                frame_ids->items[frame_ids->count - 1 - depth] };
                struct stack_link *link = &tree->recent[depth % ARRAY_SIZE(tree->recent)];

                /* A root's key has the stack's end in place of a parent, so that whole and
                 * truncated stacks share no nodes. */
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
