#include "query/views/call_graph.h"

#include <assert.h>

#include "lib/base/hashmap.h"
#include "query/profile/call_walk.h"
#include "query/profile/counted.h"

/* Until they are sorted, nodes are indexed by function id, and so are the ends of edges. */
struct builder {
        const struct profile *profile;
        struct call_graph *graph;
        struct stack_costs costs;
        struct call_walk walk;
        struct hashmap edge_positions;

        u32_vector path;        /* the edge to each call that has a caller */
        u32_vector node_depths; /* how often each is on the path */
        u32_vector edge_depths;
};

static void builder_free(struct builder *builder)
{
        stack_costs_free(&builder->costs);
        call_walk_free(&builder->walk);
        hashmap_free(&builder->edge_positions);
        vector_free(&builder->path);
        vector_free(&builder->node_depths);
        vector_free(&builder->edge_depths);
}

static int enter_edge(struct builder *builder, uint32_t caller, uint32_t callee)
{
        struct call_graph *graph = builder->graph;
        uint64_t ends = hashmap_pair(caller, callee);
        size_t position = hashmap_get(&builder->edge_positions, ends);

        if (!position) {
                struct call_graph_edge edge = {
                        .caller = caller,
                        .callee = callee,
                        .is_inlined = true,
                        .calls = NOT_MEASURED,
                };

                position = graph->edges.count + 1;
                if (vector_push(&graph->edges, edge) < 0 ||
                    vector_extend_to(&builder->edge_depths, position) < 0 ||
                    hashmap_put(&builder->edge_positions, ends, position) < 0)
                        return -ENOMEM;
        }
        builder->edge_depths.items[position - 1]++;
        return vector_push(&builder->path, position - 1);
}

static int enter(void *context, uint32_t call)
{
        struct builder *builder = context;
        const struct call *step = &builder->profile->calls.items[call];
        uint32_t id = profile_location_or_none(builder->profile, call)->function_id;
        struct call_graph_node *node = &builder->graph->nodes.items[id];

        if (builder->node_depths.items[id]++ == 0 && cost_is_zero(&node->total))
                *node = (struct call_graph_node){
                        .function_id = id,
                        .location = step->location,
                        .is_inlined = true,
                };
        if (step->caller == CALL_ROOT)
                return 0;

        uint32_t caller_id = profile_location_or_none(builder->profile, step->caller)->function_id;
        return enter_edge(builder, caller_id, id);
}

static int leave(void *context, uint32_t call, const struct cost *self, const struct cost *total)
{
        struct builder *builder = context;
        const struct location_row *location = profile_location_or_none(builder->profile, call);
        struct call_graph_node *node = &builder->graph->nodes.items[location->function_id];

        if (!cost_is_zero(self))
                node->is_inlined =
                        (node->is_inlined || cost_is_zero(&node->self)) && location->is_inlined;
        else if (cost_is_zero(&node->self))
                node->is_inlined &= location->is_inlined != 0;
        cost_add(&node->self, self);
        if (--builder->node_depths.items[location->function_id] == 0)
                cost_add(&node->total, total);
        if (builder->path.count == 0)
                return 0;

        uint32_t index = builder->path.items[--builder->path.count];
        struct call_graph_edge *edge = &builder->graph->edges.items[index];
        edge->is_inlined &= location->is_inlined != 0;
        cost_add(&edge->self, self);
        if (--builder->edge_depths.items[index] == 0)
                cost_add(&edge->total, total);
        return 0;
}

static void keep_counted(struct call_graph *graph, uint32_t function_id, uint32_t location)
{
        struct call_graph_node *node = &graph->nodes.items[function_id];

        if (cost_is_zero(&node->total))
                *node = (struct call_graph_node){ .function_id = function_id,
                                                  .location = location };
        node->is_counted = true;
}

static int add_counts(struct builder *builder)
{
        const struct profile *profile = builder->profile;
        const struct session *session = profile->session;
        struct call_graph *graph = builder->graph;

        for (uint32_t id = 1; id < session->functions.count; id++)
                if (counted_is_listed(profile, id))
                        keep_counted(graph, id, counted_function(profile, id)->location);

        vector_foreach(counted, &session->counts.edges) {
                const struct location_row *site = counted_call_site(profile, counted);
                if (!site)
                        continue;

                uint64_t ends = hashmap_pair(site->function_id, counted->callee_id);
                if (!hashmap_get(&builder->edge_positions, ends)) {
                        if (!counted_is_listed(profile, counted->callee_id))
                                continue;
                        if (enter_edge(builder, site->function_id, counted->callee_id) < 0)
                                return -ENOMEM;
                        vector_last(&graph->edges)->is_inlined = false;
                        keep_counted(graph, site->function_id, site - session->locations.items);
                }
                size_t position = hashmap_get(&builder->edge_positions, ends);
                count_add(&graph->edges.items[position - 1].calls, counted->calls);
        }
        return 0;
}

/* Of two equal totals, the one with less self cost is more likely the caller, and goes first. */
static int compare_nodes(const void *left, const void *right)
{
        const struct call_graph_node *a = left, *b = right;

        if (a->total.weight != b->total.weight)
                return COMPARE(b->total.weight, a->total.weight);
        return COMPARE(a->self.weight, b->self.weight) ?: COMPARE(a->function_id, b->function_id);
}

static int compare_edges(const void *left, const void *right)
{
        const struct call_graph_edge *a = left, *b = right;

        if (a->total.weight != b->total.weight)
                return COMPARE(b->total.weight, a->total.weight);
        /* Adding one wraps NOT_MEASURED to 0, which puts it last. */
        if (a->calls != b->calls)
                return COMPARE(b->calls + 1, a->calls + 1);
        return COMPARE(a->caller, b->caller) ?: COMPARE(a->callee, b->callee);
}

static void sort_graph(struct call_graph *graph)
{
        size_t kept = 0;

        vector_foreach(node, &graph->nodes)
                if (!cost_is_zero(&node->total) || node->is_counted)
                        graph->nodes.items[kept++] = *node;
        graph->nodes.count = kept;
        vector_sort(&graph->nodes, compare_nodes);

        for (size_t i = 0; i < kept; i++)
                graph->node_of_function.items[graph->nodes.items[i].function_id] = i + 1;
        vector_foreach(edge, &graph->edges) {
                edge->caller = graph->node_of_function.items[edge->caller] - 1;
                edge->callee = graph->node_of_function.items[edge->callee] - 1;
        }
        vector_sort(&graph->edges, compare_edges);
}

static void allot_list(struct call_graph *graph, struct edge_list *list)
{
        list->items = graph->listed_edges.items + graph->listed_edges.count;
        graph->listed_edges.count += list->count;
        list->count = 0;
}

static void append_edge(struct call_graph *graph, struct edge_list *list, uint32_t edge)
{
        graph->listed_edges.items[list->items - graph->listed_edges.items + list->count++] = edge;
}

static int list_edges(struct call_graph *graph)
{
        struct call_graph_node *nodes = graph->nodes.items;
        if (vector_reserve(&graph->listed_edges, 2 * graph->edges.count + 1) < 0)
                return -ENOMEM;

        vector_foreach(edge, &graph->edges) {
                nodes[edge->caller].callees.count++;
                nodes[edge->callee].callers.count++;
                nodes[edge->caller].calls_itself |= edge->caller == edge->callee;
        }
        vector_foreach(node, &graph->nodes) {
                allot_list(graph, &node->callers);
                allot_list(graph, &node->callees);
        }
        for (uint32_t i = 0; i < graph->edges.count; i++) {
                append_edge(graph, &nodes[graph->edges.items[i].caller].callees, i);
                append_edge(graph, &nodes[graph->edges.items[i].callee].callers, i);
        }
        return 0;
}

/* Tarjan's strongly connected components, without recursion because a path can be very long. */
struct visit {
        /* From 1. It is 0 until the node is visited, and UINT32_MAX once it has its component. */
        uint32_t order;
        uint32_t lowest;    /* the lowest order that it leads back to */
        uint32_t came_from; /* plus one */
        uint32_t below;     /* the node under it among those that await their component */
        uint32_t callees_seen;
};

static int close_component(struct call_graph *graph, struct visit *visits, uint32_t head,
                           uint32_t *top)
{
        bool is_cycle = *top != head;
        uint32_t member, size = 0;

        do {
                member = *top;
                *top = visits[member].below;
                visits[member].order = UINT32_MAX;
                graph->nodes.items[member].cycle = is_cycle ? graph->cycles.count + 1 : 0;
                size++;
        } while (member != head);
        return is_cycle ? vector_push(&graph->cycles, (struct call_graph_cycle){ .size = size })
                        : 0;
}

static int find_cycles_from(struct call_graph *graph, struct visit *visits, uint32_t start)
{
        uint32_t order = 1, top = start;

        visits[start] = (struct visit){ .order = order, .lowest = order };
        for (uint32_t position = start + 1; position;) {
                const struct edge_list *callees = &graph->nodes.items[position - 1].callees;
                struct visit *visit = &visits[position - 1];

                if (visit->callees_seen == callees->count) {
                        if (visit->lowest == visit->order &&
                            close_component(graph, visits, position - 1, &top) < 0)
                                return -ENOMEM;
                        position = visit->came_from;
                        if (position)
                                visits[position - 1].lowest =
                                        MIN(visits[position - 1].lowest, visit->lowest);
                        continue;
                }

                uint32_t callee = graph->edges.items[callees->items[visit->callees_seen++]].callee;
                if (visits[callee].order) {
                        visit->lowest = MIN(visit->lowest, visits[callee].order);
                } else {
                        order++;
                        visits[callee] = (struct visit){
                                .order = order,
                                .lowest = order,
                                .came_from = position,
                                .below = top,
                        };
                        top = callee;
                        position = callee + 1;
                }
        }
        return 0;
}

/* A stack either ends in a cycle or leaves it once: if it came back, what lay between would belong
 * to the cycle. */
static void add_cycle_costs(struct call_graph *graph)
{
        vector_foreach(edge, &graph->edges) {
                uint32_t cycle = graph->nodes.items[edge->caller].cycle;
                if (cycle && cycle != graph->nodes.items[edge->callee].cycle)
                        cost_add(&graph->cycles.items[cycle - 1].total, &edge->total);
        }
        vector_foreach(node, &graph->nodes)
                if (node->cycle) {
                        cost_add(&graph->cycles.items[node->cycle - 1].self, &node->self);
                        cost_add(&graph->cycles.items[node->cycle - 1].total, &node->self);
                }
}

/* Renumbers the cycles in the order of their hottest members. */
static int number_cycles(struct call_graph *graph)
{
        _cleanup_vector_ __typeof__(graph->cycles) found = graph->cycles;
        _cleanup_vector_ u32_vector numbers = { 0 };

        graph->cycles = (__typeof__(found)){ 0 };
        if (vector_extend_to(&numbers, found.count + 1) < 0)
                return -ENOMEM;

        vector_foreach(node, &graph->nodes) {
                if (node->cycle && !numbers.items[node->cycle]) {
                        if (vector_push(&graph->cycles, found.items[node->cycle - 1]) < 0)
                                return -ENOMEM;
                        numbers.items[node->cycle] = graph->cycles.count;
                }
                node->cycle = numbers.items[node->cycle];
        }
        return 0;
}

static int find_cycles(struct call_graph *graph)
{
        _cleanup_vector_ VECTOR(struct visit) visits = { 0 };

        if (vector_extend_to(&visits, graph->nodes.count) < 0)
                return -ENOMEM;

        for (uint32_t i = 0; i < visits.count; i++) {
                if (visits.items[i].order)
                        continue;

                int r = find_cycles_from(graph, visits.items, i);
                if (r < 0)
                        return r;
        }

        add_cycle_costs(graph);
        return number_cycles(graph);
}

static int build(const struct profile *profile, bool with_counts, struct call_graph *out)
{
        _cleanup_(builder_free) struct builder builder = { .profile = profile,
                                                           .graph = out,
                                                           .walk.profile = profile };
        size_t function_count = profile->session->functions.count;

        assert(out->nodes.count == 0);

        if (stack_costs_build(profile, /* by= */ 0, &builder.costs) < 0 ||
            vector_extend_to(&out->nodes, function_count) < 0 ||
            vector_extend_to(&out->node_of_function, function_count) < 0 ||
            vector_extend_to(&builder.node_depths, function_count) < 0)
                return -ENOMEM;

        const struct call_walk_visitor visitor = { .enter = enter,
                                                   .leave = leave,
                                                   .context = &builder };
        int r = call_walk_stacks(&builder.walk, builder.costs.stacks.items,
                                 builder.costs.stacks.count, &visitor);
        if (r < 0)
                return r;

        if (with_counts && counted_applies(profile)) {
                r = add_counts(&builder);
                if (r < 0)
                        return r;
        }

        sort_graph(out);
        r = list_edges(out);
        if (r < 0)
                return r;

        return find_cycles(out);
}

int call_graph_build(const struct profile *profile, struct call_graph *out)
{
        return build(profile, /* with_counts= */ false, out);
}

int call_graph_build_counted(const struct profile *profile, struct call_graph *out)
{
        return build(profile, /* with_counts= */ true, out);
}

void call_graph_free(struct call_graph *graph)
{
        vector_free(&graph->nodes);
        vector_free(&graph->edges);
        vector_free(&graph->cycles);
        vector_free(&graph->node_of_function);
        vector_free(&graph->listed_edges);
}
