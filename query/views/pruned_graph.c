#include "query/views/pruned_graph.h"

#include <assert.h>

#include "query/profile/stack_costs.h"

/* The time that Graphviz takes grows much faster than the graph. */
enum {
        FEWEST_NODES = 10,
        MOST_NODES = 80,
        MOST_EDGES = 160
};

/* The smallest share that is drawn, of what the filters left. */
static const double least_share = 0.005;

struct link {
        struct pruned_edge edge;
        const struct stack_cost *last_stack;
};

/* The whole graph's nodes lie in order of falling total, so their addresses have that order too. */
static int compare_totals(const void *left, const void *right)
{
        return COMPARE(*(const struct call_graph_node *const *)left,
                       *(const struct call_graph_node *const *)right);
}

static int compare_selves(const void *left, const void *right)
{
        const struct call_graph_node *a = *(const struct call_graph_node *const *)left;
        const struct call_graph_node *b = *(const struct call_graph_node *const *)right;

        return COMPARE(b->self.weight, a->self.weight) ?: COMPARE(a, b);
}

/* Half of the places go by self cost, or a deep chain of callers would crowd out the hot spots. */
static int choose_nodes(const struct profile *profile, struct pruned_graph *graph)
{
        double least = least_share * (double)profile->shown.weight;
        size_t by_self = 0;

        vector_foreach(node, &graph->whole.nodes)
                if (node->total.weight &&
                    ((double)node->total.weight >= least || graph->nodes.count < FEWEST_NODES) &&
                    vector_push(&graph->nodes, node) < 0)
                        return -ENOMEM;

        vector_sort(&graph->nodes, compare_selves);
        while (by_self < MIN(graph->nodes.count, MOST_NODES / 2) &&
               (double)graph->nodes.items[by_self]->self.weight >= least)
                by_self++;
        if (graph->nodes.count > MOST_NODES) {
                qsort(graph->nodes.items + by_self, graph->nodes.count - by_self,
                      sizeof(*graph->nodes.items), compare_totals);
                graph->nodes.count = MOST_NODES;
        }
        vector_sort(&graph->nodes, compare_totals);

        vector_foreach(node, &graph->nodes)
                cost_add(&graph->self, &(*node)->self);
        return 0;
}

/* `places` gives each function's index among the nodes, plus one. */
static void link_stack(const struct profile *profile, const struct stack_cost *stack,
                       const uint8_t *places, struct link *links)
{
        uint32_t callee = 0;
        bool is_inlined = false, is_indirect = false;

        for (uint32_t call = stack->leaf; call != CALL_ROOT;
             call = profile->calls.items[call].caller) {
                const struct location_row *location = profile_location_or_none(profile, call);
                uint32_t caller = places[location->function_id];

                if (!caller) {
                        is_indirect = true;
                        continue;
                }
                if (callee) {
                        struct link *link = &links[(caller - 1) * MOST_NODES + callee - 1];

                        if (!link->last_stack)
                                link->edge = (struct pruned_edge){
                                        .caller = caller - 1,
                                        .callee = callee - 1,
                                        .is_inlined = true,
                                };
                        if (link->last_stack != stack)
                                cost_add(&link->edge.total, &stack->cost);
                        link->last_stack = stack;
                        link->edge.is_inlined &= is_inlined && !is_indirect;
                        link->edge.is_indirect |= is_indirect;
                }
                callee = caller;
                is_inlined = location->is_inlined;
                is_indirect = false;
        }
}

static int compare_edges(const void *left, const void *right)
{
        const struct pruned_edge *a = left, *b = right;

        if (a->total.weight != b->total.weight)
                return COMPARE(b->total.weight, a->total.weight);
        return COMPARE(a->caller, b->caller) ?: COMPARE(a->callee, b->callee);
}

/* Every function keeps its hottest caller, so that none seems to be a root. */
static void drop_light_edges(const struct profile *profile, struct pruned_graph *graph)
{
        bool has_caller[MOST_NODES] = { 0 };
        size_t kept = 0, optional = 0;

        vector_sort(&graph->edges, compare_edges);
        vector_foreach(edge, &graph->edges) {
                if (edge->caller != edge->callee && !has_caller[edge->callee])
                        has_caller[edge->callee] = true;
                else if ((double)edge->total.weight < least_share * (double)profile->shown.weight ||
                         ++optional > MOST_EDGES - graph->nodes.count)
                        continue;
                graph->edges.items[kept++] = *edge;
        }
        graph->omitted_edge_count = graph->edges.count - kept;
        graph->edges.count = kept;
}

int pruned_graph_build(const struct profile *profile, struct pruned_graph *out)
{
        _cleanup_(stack_costs_free) struct stack_costs costs = { 0 };
        _cleanup_vector_ byte_vector places = { 0 };
        _cleanup_vector_ VECTOR(struct link) links = { 0 };

        if (call_graph_build(profile, &out->whole) < 0 || choose_nodes(profile, out) < 0 ||
            stack_costs_build(profile, /* by= */ 0, &costs) < 0 ||
            vector_extend_to(&places, profile->session->functions.count) < 0 ||
            vector_extend_to(&links, MOST_NODES * MOST_NODES) < 0)
                return -ENOMEM;

        assert(out->nodes.count <= MOST_NODES);
        for (size_t i = 0; i < out->nodes.count; i++)
                places.items[out->nodes.items[i]->function_id] = i + 1;
        vector_foreach(stack, &costs.stacks)
                if (stack->cost.weight)
                        link_stack(profile, stack, places.items, links.items);
        vector_foreach(link, &links)
                if (link->last_stack && vector_push(&out->edges, link->edge) < 0)
                        return -ENOMEM;

        drop_light_edges(profile, out);
        return 0;
}

void pruned_graph_free(struct pruned_graph *graph)
{
        call_graph_free(&graph->whole);
        vector_free(&graph->nodes);
        vector_free(&graph->edges);
}
