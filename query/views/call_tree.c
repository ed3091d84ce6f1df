/* The tree grows a level at a time. Each node holds a list of strands, and is split into children
 * by the function that each strand comes to next. Top-down a strand is a call, which leads to those
 * that it makes. Bottom-up it is a stack, which leads to itself one caller further out. */
#include "query/views/call_tree.h"

#include "query/profile/stack_costs.h"

struct strand {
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

/* A child in the making. */
struct branch {
        uint32_t function_id;
        uint32_t location;
        uint32_t first_strand;
        bool is_inlined;
        uint64_t weight;
};

struct growth {
        const struct profile *profile;
        const struct call_tree_shape *shape;
        struct call_tree *tree;
        struct stack_costs costs;
        VECTOR(struct strand) strands;  /* by call, or by stack plus one */
        u32_vector first_strands;       /* by node */
        VECTOR(struct branch) branches; /* of the node that is being split; never moves */
        u32_vector branch_of_function;  /* plus one */
        byte_vector is_chosen;          /* by function */
};

static void growth_free(struct growth *growth)
{
        stack_costs_free(&growth->costs);
        vector_free(&growth->strands);
        vector_free(&growth->first_strands);
        vector_free(&growth->branches);
        vector_free(&growth->branch_of_function);
        vector_free(&growth->is_chosen);
}

static void join_branch(struct growth *growth, uint32_t strand, uint32_t call)
{
        const struct location_row *location = call_is_step(call)
                                                      ? profile_location(growth->profile, call)
                                                      : &(struct location_row){ 0 };
        uint32_t *position = &growth->branch_of_function.items[location->function_id];

        if (!*position) {
                growth->branches.items[growth->branches.count++] =
                        (struct branch){ location->function_id,
                                         growth->profile->calls.items[call].location,
                                         .is_inlined = true };
                *position = growth->branches.count;
        }

        struct branch *branch = &growth->branches.items[*position - 1];
        branch->is_inlined &= location->is_inlined != 0;
        branch->weight += growth->strands.items[strand].weight;
        growth->strands.items[strand].next = branch->first_strand;
        branch->first_strand = strand;
}

static int compare_branches(const void *left, const void *right)
{
        const struct branch *a = left, *b = right;
        return COMPARE(b->weight, a->weight) ?: COMPARE(a->function_id, b->function_id);
}

static int add_children(struct growth *growth, uint32_t parent)
{
        const struct call_tree_shape *shape = growth->shape;
        struct call_tree *tree = growth->tree;
        uint32_t level = tree->nodes.items[parent].level + 1;
        size_t first = tree->nodes.count;

        vector_sort(&growth->branches, compare_branches);
        vector_foreach(branch, &growth->branches) {
                growth->branch_of_function.items[branch->function_id] = 0;
                if (100.0 * (double)branch->weight <
                            shape->least_percent * (double)growth->profile->whole.weight ||
                    (shape->most_levels && level > shape->most_levels))
                        continue;

                for (uint32_t strand = branch->first_strand; strand;
                     strand = growth->strands.items[strand].next)
                        growth->strands.items[strand].node = tree->nodes.count;
                if (vector_push(&tree->nodes,
                                (struct call_tree_node){ branch->function_id, branch->location,
                                                         branch->is_inlined, parent, level }) < 0 ||
                    vector_push(&growth->first_strands, branch->first_strand) < 0)
                        return -ENOMEM;
        }

        struct call_tree_node *node = &tree->nodes.items[parent];
        node->first_child = first;
        node->child_count = tree->nodes.count - first;
        node->omitted_count = growth->branches.count - node->child_count;
        growth->branches.count = 0;
        return 0;
}

static bool is_chosen(const struct growth *growth, uint32_t call)
{
        return call_is_step(call) &&
               growth->is_chosen.items[profile_location(growth->profile, call)->function_id];
}

static void join_callees(struct growth *growth, uint32_t caller)
{
        for (uint32_t call = growth->strands.items[caller].first_callee; call;
             call = growth->strands.items[call].next_callee)
                join_branch(growth, call, call);
}

/* Links the calls that some stack goes through. Until they join lists, `next` marks the leaves. */
static void link_calls(struct growth *growth)
{
        struct strand *strands = growth->strands.items;

        vector_foreach(stack, &growth->costs.stacks) {
                strands[stack->leaf].weight = stack->cost.weight;
                strands[stack->leaf].next = !cost_is_zero(&stack->cost);
        }
        for (uint32_t call = growth->strands.count - 1; call > CALL_ROOT; call--) {
                struct strand *caller = &strands[growth->profile->calls.items[call].caller];
                if (!strands[call].next && !strands[call].first_callee)
                        continue;

                caller->weight += strands[call].weight;
                strands[call].next_callee = caller->first_callee;
                caller->first_callee = call;
        }
}

static int join_outermost_chosen(struct growth *growth)
{
        _cleanup_vector_ u32_vector pending = { 0 };
        if (vector_push(&pending, CALL_ROOT) < 0)
                return -ENOMEM;

        while (pending.count)
                for (uint32_t call =
                             growth->strands.items[pending.items[--pending.count]].first_callee;
                     call; call = growth->strands.items[call].next_callee) {
                        if (is_chosen(growth, call))
                                join_branch(growth, call, call);
                        else if (vector_push(&pending, call) < 0)
                                return -ENOMEM;
                }
        return 0;
}

static int start_top_down(struct growth *growth)
{
        if (vector_extend_to(&growth->strands, growth->profile->calls.count) < 0)
                return -ENOMEM;

        link_calls(growth);
        if (growth->shape->function_ids)
                return join_outermost_chosen(growth);
        join_callees(growth, CALL_ROOT);
        return 0;
}

/* Where a stack enters a bottom-up tree, if that is a step at all. */
static uint32_t innermost_chosen(const struct growth *growth, uint32_t call)
{
        while (growth->shape->function_ids && call_is_step(call) && !is_chosen(growth, call))
                call = growth->profile->calls.items[call].caller;
        return call;
}

static int start_bottom_up(struct growth *growth)
{
        if (vector_extend_to(&growth->strands, growth->costs.stacks.count + 1) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < growth->strands.count; id++) {
                const struct stack_cost *stack = &growth->costs.stacks.items[id - 1];
                uint32_t call = innermost_chosen(growth, stack->leaf);

                growth->strands.items[id] = (struct strand){ stack->cost.weight, .call = call };
                if (call_is_step(call) && !cost_is_zero(&stack->cost))
                        join_branch(growth, id, call);
        }
        return 0;
}

static void split(struct growth *growth, uint32_t node)
{
        for (uint32_t id = growth->first_strands.items[node], next; id; id = next) {
                struct strand *strand = &growth->strands.items[id];
                next = strand->next;

                if (growth->shape->direction == TREE_TOP_DOWN)
                        join_callees(growth, id);
                else if ((strand->call = growth->profile->calls.items[strand->call].caller) !=
                         CALL_ROOT)
                        join_branch(growth, id, strand->call);
        }
}

static void add_top_down_cost(struct growth *growth, const struct stack_cost *stack)
{
        struct call_tree_node *nodes = growth->tree->nodes.items;
        bool is_in_tree = !growth->shape->function_ids;
        uint32_t call = stack->leaf;

        for (; call != CALL_ROOT && !growth->strands.items[call].node;
             call = growth->profile->calls.items[call].caller)
                is_in_tree = is_in_tree || is_chosen(growth, call);

        uint32_t node = growth->strands.items[call].node;
        if (node || is_in_tree)
                cost_add(&nodes[node].total, &stack->cost);
        if (call == stack->leaf)
                cost_add(&nodes[node].self, &stack->cost);
}

static void add_bottom_up_cost(struct growth *growth, const struct stack_cost *stack)
{
        const struct strand *strand =
                &growth->strands.items[stack - growth->costs.stacks.items + 1];
        struct call_tree_node *node = &growth->tree->nodes.items[strand->node];
        uint32_t start = innermost_chosen(growth, stack->leaf);

        if (call_is_step(start))
                cost_add(&node->total, &stack->cost);
        if (start == stack->leaf)
                cost_add(&node->self, &stack->cost);
}

static void add_costs(struct growth *growth)
{
        bool is_top_down = growth->shape->direction == TREE_TOP_DOWN;
        struct call_tree_node *nodes = growth->tree->nodes.items;

        vector_foreach(stack, &growth->costs.stacks)
                (is_top_down ? add_top_down_cost : add_bottom_up_cost)(growth, stack);

        for (size_t i = growth->tree->nodes.count - 1; i > 0; i--) {
                cost_add(&nodes[nodes[i].parent].total, &nodes[i].total);
                if (!is_top_down)
                        cost_add(&nodes[nodes[i].parent].self, &nodes[i].self);
        }
}

int call_tree_build(const struct profile *profile, const struct call_tree_shape *shape,
                    struct call_tree *out)
{
        _cleanup_(growth_free) struct growth growth = { profile, shape, out };
        size_t function_count = profile->session->functions.count;

        if (stack_costs_build(profile, /* by= */ 0, &growth.costs) < 0 ||
            vector_extend_to(&out->nodes, 1) < 0 ||
            vector_extend_to(&growth.first_strands, 1) < 0 ||
            vector_reserve(&growth.branches, function_count) < 0 ||
            vector_extend_to(&growth.branch_of_function, function_count) < 0 ||
            vector_extend_to(&growth.is_chosen, function_count) < 0)
                return -ENOMEM;
        for (size_t i = 0; shape->function_ids && i < shape->function_ids->count; i++)
                growth.is_chosen.items[shape->function_ids->items[i]] = true;

        int r = shape->direction == TREE_TOP_DOWN ? start_top_down(&growth)
                                                  : start_bottom_up(&growth);
        for (uint32_t node = 0; r == 0 && node < out->nodes.count; node++) {
                split(&growth, node);
                r = add_children(&growth, node);
        }
        if (r == 0)
                add_costs(&growth);
        return r;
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
