/* The tree is built a level at a time. Each node holds a list of cursors into the stacks, and is
 * split into children by the function that each cursor comes to next. Top-down a cursor is a call,
 * and leads to its callees. Bottom-up it is one stack, and moves out to the next caller. */
#include "query/views/call_tree.h"

#include <assert.h>

#include "query/profile/stack_costs.h"

struct cursor {
        uint64_t weight;
        uint32_t next; /* in the same list, or 0 */
        uint32_t node; /* the deepest that it has reached, or 0 */
        union {
                struct {
                        uint32_t first_callee;
                        uint32_t next_callee; /* of the same caller */
                };
                uint32_t call; /* bottom-up: how far out it has come */
        };
};

/* The cursors that come to one function. It becomes a child unless the shape leaves it out. */
struct branch {
        uint32_t function_id;
        uint32_t location;
        uint32_t first_cursor;
        bool is_inlined;
        uint64_t weight;
};

struct builder {
        const struct profile *profile;
        const struct call_tree_shape *shape;
        struct call_tree *tree;
        struct stack_costs costs;
        VECTOR(struct cursor) cursors;  /* by call, or by stack plus one */
        u32_vector first_cursors;       /* by node */
        VECTOR(struct branch) branches; /* of the node that is being split; never moves */
        u32_vector branch_of_function;  /* plus one */
        byte_vector is_chosen;          /* by function */
};

static void builder_free(struct builder *builder)
{
        stack_costs_free(&builder->costs);
        vector_free(&builder->cursors);
        vector_free(&builder->first_cursors);
        vector_free(&builder->branches);
        vector_free(&builder->branch_of_function);
        vector_free(&builder->is_chosen);
}

static void join_branch(struct builder *builder, uint32_t cursor, uint32_t call)
{
        const struct location_row *location = profile_location_or_none(builder->profile, call);
        uint32_t *position = &builder->branch_of_function.items[location->function_id];

        if (!*position) {
                assert(builder->branches.count < builder->branches.capacity);
                builder->branches.items[builder->branches.count++] = (struct branch){
                        .function_id = location->function_id,
                        .location = builder->profile->calls.items[call].location,
                        .is_inlined = true,
                };
                *position = builder->branches.count;
        }

        struct branch *branch = &builder->branches.items[*position - 1];
        branch->is_inlined &= location->is_inlined != 0;
        branch->weight += builder->cursors.items[cursor].weight;
        builder->cursors.items[cursor].next = branch->first_cursor;
        branch->first_cursor = cursor;
}

static int compare_branches(const void *left, const void *right)
{
        const struct branch *a = left, *b = right;
        return COMPARE(b->weight, a->weight) ?: COMPARE(a->function_id, b->function_id);
}

static int add_children(struct builder *builder, uint32_t parent)
{
        const struct call_tree_shape *shape = builder->shape;
        struct call_tree *tree = builder->tree;
        uint32_t level = tree->nodes.items[parent].level + 1;
        size_t first = tree->nodes.count;

        vector_sort(&builder->branches, compare_branches);
        vector_foreach(branch, &builder->branches) {
                builder->branch_of_function.items[branch->function_id] = 0;
                if (100.0 * (double)branch->weight <
                            shape->least_percent * (double)builder->profile->whole.weight ||
                    (shape->most_levels && level > shape->most_levels))
                        continue;

                for (uint32_t cursor = branch->first_cursor; cursor;
                     cursor = builder->cursors.items[cursor].next)
                        builder->cursors.items[cursor].node = tree->nodes.count;

                struct call_tree_node child = {
                        .function_id = branch->function_id,
                        .location = branch->location,
                        .is_inlined = branch->is_inlined,
                        .parent = parent,
                        .level = level,
                };
                if (vector_push(&tree->nodes, child) < 0 ||
                    vector_push(&builder->first_cursors, branch->first_cursor) < 0)
                        return -ENOMEM;
        }

        struct call_tree_node *node = &tree->nodes.items[parent];
        node->first_child = first;
        node->child_count = tree->nodes.count - first;
        node->omitted_count = builder->branches.count - node->child_count;
        builder->branches.count = 0;
        return 0;
}

static bool is_chosen(const struct builder *builder, uint32_t call)
{
        return call_is_step(call) &&
               builder->is_chosen.items[profile_location(builder->profile, call)->function_id];
}

static void join_callees(struct builder *builder, uint32_t caller)
{
        for (uint32_t call = builder->cursors.items[caller].first_callee; call;
             call = builder->cursors.items[call].next_callee)
                join_branch(builder, call, call);
}

/* Links the calls that some stack goes through. Until they join lists, `next` marks the leaves. */
static void link_calls(struct builder *builder)
{
        struct cursor *cursors = builder->cursors.items;

        vector_foreach(stack, &builder->costs.stacks) {
                cursors[stack->leaf].weight = stack->cost.weight;
                cursors[stack->leaf].next = !cost_is_zero(&stack->cost);
        }
        for (uint32_t call = builder->cursors.count - 1; call > CALL_ROOT; call--) {
                struct cursor *caller = &cursors[builder->profile->calls.items[call].caller];
                if (!cursors[call].next && !cursors[call].first_callee)
                        continue;

                caller->weight += cursors[call].weight;
                cursors[call].next_callee = caller->first_callee;
                caller->first_callee = call;
        }
}

static int join_outermost_chosen(struct builder *builder)
{
        _cleanup_vector_ u32_vector pending = { 0 };
        if (vector_push(&pending, CALL_ROOT) < 0)
                return -ENOMEM;

        while (pending.count) {
                uint32_t caller = pending.items[--pending.count];

                for (uint32_t call = builder->cursors.items[caller].first_callee; call;
                     call = builder->cursors.items[call].next_callee) {
                        if (is_chosen(builder, call))
                                join_branch(builder, call, call);
                        else if (vector_push(&pending, call) < 0)
                                return -ENOMEM;
                }
        }
        return 0;
}

static int start_top_down(struct builder *builder)
{
        if (vector_extend_to(&builder->cursors, builder->profile->calls.count) < 0)
                return -ENOMEM;

        link_calls(builder);
        if (builder->shape->function_ids)
                return join_outermost_chosen(builder);
        join_callees(builder, CALL_ROOT);
        return 0;
}

/* The call at which a stack enters a bottom-up tree. It is not a step if the stack never does. */
static uint32_t innermost_chosen(const struct builder *builder, uint32_t call)
{
        while (builder->shape->function_ids && call_is_step(call) && !is_chosen(builder, call))
                call = builder->profile->calls.items[call].caller;
        return call;
}

static int start_bottom_up(struct builder *builder)
{
        if (vector_extend_to(&builder->cursors, builder->costs.stacks.count + 1) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < builder->cursors.count; id++) {
                const struct stack_cost *stack = &builder->costs.stacks.items[id - 1];
                uint32_t call = innermost_chosen(builder, stack->leaf);

                builder->cursors.items[id] =
                        (struct cursor){ .weight = stack->cost.weight, .call = call };
                if (call_is_step(call) && !cost_is_zero(&stack->cost))
                        join_branch(builder, id, call);
        }
        return 0;
}

static void split(struct builder *builder, uint32_t node)
{
        for (uint32_t id = builder->first_cursors.items[node], next; id; id = next) {
                struct cursor *cursor = &builder->cursors.items[id];
                next = cursor->next;

                if (builder->shape->direction == TREE_TOP_DOWN) {
                        join_callees(builder, id);
                        continue;
                }

                cursor->call = builder->profile->calls.items[cursor->call].caller;
                if (cursor->call != CALL_ROOT)
                        join_branch(builder, id, cursor->call);
        }
}

static void add_top_down_cost(struct builder *builder, const struct stack_cost *stack)
{
        struct call_tree_node *nodes = builder->tree->nodes.items;
        bool is_in_tree = !builder->shape->function_ids;
        uint32_t call = stack->leaf;

        for (; call != CALL_ROOT && !builder->cursors.items[call].node;
             call = builder->profile->calls.items[call].caller)
                is_in_tree = is_in_tree || is_chosen(builder, call);

        uint32_t node = builder->cursors.items[call].node;
        if (node || is_in_tree)
                cost_add(&nodes[node].total, &stack->cost);
        if (call == stack->leaf)
                cost_add(&nodes[node].self, &stack->cost);
}

static void add_bottom_up_cost(struct builder *builder, const struct stack_cost *stack)
{
        const struct cursor *cursor =
                &builder->cursors.items[stack - builder->costs.stacks.items + 1];
        struct call_tree_node *node = &builder->tree->nodes.items[cursor->node];
        uint32_t start = innermost_chosen(builder, stack->leaf);

        if (call_is_step(start))
                cost_add(&node->total, &stack->cost);
        if (start == stack->leaf)
                cost_add(&node->self, &stack->cost);
}

static void add_costs(struct builder *builder)
{
        bool is_top_down = builder->shape->direction == TREE_TOP_DOWN;
        struct call_tree_node *nodes = builder->tree->nodes.items;

        vector_foreach(stack, &builder->costs.stacks) {
                if (is_top_down)
                        add_top_down_cost(builder, stack);
                else
                        add_bottom_up_cost(builder, stack);
        }

        for (size_t i = builder->tree->nodes.count - 1; i > 0; i--) {
                cost_add(&nodes[nodes[i].parent].total, &nodes[i].total);
                if (!is_top_down)
                        cost_add(&nodes[nodes[i].parent].self, &nodes[i].self);
        }
}

int call_tree_build(const struct profile *profile, const struct call_tree_shape *shape,
                    struct call_tree *out)
{
        _cleanup_(builder_free) struct builder builder = { .profile = profile,
                                                           .shape = shape,
                                                           .tree = out };
        size_t function_count = profile->session->functions.count;

        assert(out->nodes.count == 0);

        if (stack_costs_build(profile, /* by= */ 0, &builder.costs) < 0 ||
            vector_extend_to(&out->nodes, 1) < 0 ||
            vector_extend_to(&builder.first_cursors, 1) < 0 ||
            vector_reserve(&builder.branches, function_count) < 0 ||
            vector_extend_to(&builder.branch_of_function, function_count) < 0 ||
            vector_extend_to(&builder.is_chosen, function_count) < 0)
                return -ENOMEM;
        for (size_t i = 0; shape->function_ids && i < shape->function_ids->count; i++)
                builder.is_chosen.items[shape->function_ids->items[i]] = true;

        int r = shape->direction == TREE_TOP_DOWN ? start_top_down(&builder)
                                                  : start_bottom_up(&builder);
        if (r < 0)
                return r;

        for (uint32_t node = 0; node < out->nodes.count; node++) {
                split(&builder, node);
                r = add_children(&builder, node);
                if (r < 0)
                        return r;
        }

        add_costs(&builder);
        return 0;
}

void call_tree_free(struct call_tree *tree)
{
        vector_free(&tree->nodes);
}

uint32_t call_tree_next(const struct call_tree *tree, uint32_t index)
{
        const struct call_tree_node *nodes = tree->nodes.items;

        if (nodes[index].child_count)
                return nodes[index].first_child;
        for (; index; index = nodes[index].parent) {
                const struct call_tree_node *parent = &nodes[nodes[index].parent];
                if (index + 1 < parent->first_child + parent->child_count)
                        return index + 1;
        }
        return 0;
}

uint64_t call_tree_children_weight(const struct call_tree *tree, uint32_t index)
{
        const struct call_tree_node *node = &tree->nodes.items[index];
        uint64_t weight = 0;

        for (uint32_t i = 0; i < node->child_count; i++)
                weight += tree->nodes.items[node->first_child + i].total.weight;
        return weight;
}
