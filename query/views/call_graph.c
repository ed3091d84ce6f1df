#include "query/views/call_graph.h"

#include "lib/base/hashmap.h"
#include "query/profile/call_walk.h"
#include "query/profile/counted.h"

/* Until they are sorted, nodes are indexed by function id, and so are the ends of edges. */
struct weaving {
        const struct profile *profile;
        struct call_graph *graph;
        struct stack_costs costs;
        struct call_walk walk;
        struct hashmap edge_positions;

        u32_vector path;        /* the edge to each call that has a caller */
        u32_vector node_depths; /* how often each is on the path */
        u32_vector edge_depths;
};

static void weaving_free(struct weaving *weaving)
{
        stack_costs_free(&weaving->costs);
        call_walk_free(&weaving->walk);
        hashmap_free(&weaving->edge_positions);
        vector_free(&weaving->path);
        vector_free(&weaving->node_depths);
        vector_free(&weaving->edge_depths);
}

static const struct location_row *location_at(const struct profile *profile, uint32_t call)
{
        static const struct location_row nowhere;
        return call_is_step(call) ? profile_location(profile, call) : &nowhere;
}

static int enter_edge(struct weaving *weaving, uint32_t caller, uint32_t callee)
{
        struct call_graph *graph = weaving->graph;
        size_t position = hashmap_get(&weaving->edge_positions, hashmap_pair(caller, callee));

        if (!position) {
                position = graph->edges.count + 1;
                if (vector_push(&graph->edges,
                                (struct call_graph_edge){ caller, callee, .is_inlined = true,
                                                          .calls = NOT_MEASURED }) < 0 ||
                    vector_extend_to(&weaving->edge_depths, position) < 0 ||
                    hashmap_put(&weaving->edge_positions, hashmap_pair(caller, callee), position) <
                            0)
                        return -ENOMEM;
        }
        weaving->edge_depths.items[position - 1]++;
        return vector_push(&weaving->path, position - 1);
}

static int enter(void *context, uint32_t call)
{
        struct weaving *weaving = context;
        const struct call *step = &weaving->profile->calls.items[call];
        uint32_t id = location_at(weaving->profile, call)->function_id;
        struct call_graph_node *node = &weaving->graph->nodes.items[id];

        if (weaving->node_depths.items[id]++ == 0 && cost_is_zero(&node->total))
                *node = (struct call_graph_node){ id, step->location, .is_inlined = true };
        if (step->caller == CALL_ROOT)
                return 0;
        return enter_edge(weaving, location_at(weaving->profile, step->caller)->function_id, id);
}

static int leave(void *context, uint32_t call, const struct cost *self, const struct cost *total)
{
        struct weaving *weaving = context;
        const struct location_row *location = location_at(weaving->profile, call);
        struct call_graph_node *node = &weaving->graph->nodes.items[location->function_id];

        if (!cost_is_zero(self))
                node->is_inlined =
                        (node->is_inlined || cost_is_zero(&node->self)) && location->is_inlined;
        else if (cost_is_zero(&node->self))
                node->is_inlined &= location->is_inlined != 0;
        cost_add(&node->self, self);
        if (--weaving->node_depths.items[location->function_id] == 0)
                cost_add(&node->total, total);
        if (weaving->path.count == 0)
                return 0;

        uint32_t index = weaving->path.items[--weaving->path.count];
        struct call_graph_edge *edge = &weaving->graph->edges.items[index];
        edge->is_inlined &= location->is_inlined != 0;
        cost_add(&edge->self, self);
        if (--weaving->edge_depths.items[index] == 0)
                cost_add(&edge->total, total);
        return 0;
}

static void keep_counted(struct call_graph *graph, uint32_t function_id, uint32_t location)
{
        struct call_graph_node *node = &graph->nodes.items[function_id];

        if (cost_is_zero(&node->total))
                *node = (struct call_graph_node){ function_id, location };
        node->is_counted = true;
}

static int add_counts(struct weaving *weaving)
{
        const struct profile *profile = weaving->profile;
        const struct session *session = profile->session;
        struct call_graph *graph = weaving->graph;

        for (uint32_t id = 1; id < session->functions.count; id++)
                if (counted_is_listed(profile, id))
                        keep_counted(graph, id, counted_function(profile, id)->location);

        vector_foreach(counted, &session->counts.edges) {
                const struct location_row *site = counted_call_site(profile, counted);
                uint64_t ends = hashmap_pair(site->function_id, counted->callee_id);

                if (!hashmap_get(&weaving->edge_positions, ends)) {
                        if (!counted_is_listed(profile, counted->callee_id))
                                continue;
                        if (enter_edge(weaving, site->function_id, counted->callee_id) < 0)
                                return -ENOMEM;
                        vector_last(&graph->edges)->is_inlined = false;
                        keep_counted(graph, site->function_id, site - session->locations.items);
                }
                count_add(
                        &graph->edges.items[hashmap_get(&weaving->edge_positions, ends) - 1].calls,
                        counted->calls);
        }
        return 0;
}

/* Of two equal totals, the one with less self cost is more likely the caller, and goes first. */
static int compare_nodes(const void *left, const void *right)
{
        const struct call_graph_node *a = left, *b = right;
        int order = COMPARE(b->total.weight, a->total.weight)
                            ?: COMPARE(a->self.weight, b->self.weight);
        return order ?: COMPARE(a->function_id, b->function_id);
}

static int compare_edges(const void *left, const void *right)
{
        const struct call_graph_edge *a = left, *b = right;
        int order =
                COMPARE(b->total.weight, a->total.weight) ?: COMPARE(b->calls + 1, a->calls + 1);
        return order
                       ?: COMPARE(hashmap_pair(a->caller, a->callee),
                                  hashmap_pair(b->caller, b->callee));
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

static void make_room(struct call_graph *graph, struct edge_list *list)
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
                make_room(graph, &node->callers);
                make_room(graph, &node->callees);
        }
        for (uint32_t i = 0; i < graph->edges.count; i++) {
                append_edge(graph, &nodes[graph->edges.items[i].caller].callees, i);
                append_edge(graph, &nodes[graph->edges.items[i].callee].callers, i);
        }
        return 0;
}

/* Tarjan's strongly connected components, without recursion because a path can be very long. */
struct visit {
        uint32_t
                order; /* from 1; 0 until it is visited, and UINT32_MAX once it has its component */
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
        return is_cycle ? vector_push(&graph->cycles, (struct call_graph_cycle){ size }) : 0;
}

static int find_cycles_from(struct call_graph *graph, struct visit *visits, uint32_t start)
{
        uint32_t order = 1, top = start;

        visits[start] = (struct visit){ order, order };
        for (uint32_t position = start + 1; position;) {
                const struct edge_list *callees = &graph->nodes.items[position - 1].callees;
                struct visit *visit = &visits[position - 1];

                if (visit->callees_seen == callees->count) {
                        if (visit->lowest == visit->order &&
                            close_component(graph, visits, position - 1, &top) < 0)
                                return -ENOMEM;
                        if ((position = visit->came_from))
                                visits[position - 1].lowest =
                                        MIN(visits[position - 1].lowest, visit->lowest);
                        continue;
                }

                uint32_t callee = graph->edges.items[callees->items[visit->callees_seen++]].callee;
                if (visits[callee].order) {
                        visit->lowest = MIN(visit->lowest, visits[callee].order);
                } else {
                        order++;
                        visits[callee] = (struct visit){ order, order, position, top };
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

        int r = vector_extend_to(&visits, graph->nodes.count);
        for (uint32_t i = 0; r == 0 && i < visits.count; i++)
                if (!visits.items[i].order)
                        r = find_cycles_from(graph, visits.items, i);
        if (r < 0)
                return r;

        add_cycle_costs(graph);
        return number_cycles(graph);
}

static int build(const struct profile *profile, bool with_counts, struct call_graph *out)
{
        _cleanup_(weaving_free) struct weaving weaving = { profile, out, .walk.profile = profile };
        size_t function_count = profile->session->functions.count;

        if (stack_costs_build(profile, /* by= */ 0, &weaving.costs) < 0 ||
            vector_extend_to(&out->nodes, function_count) < 0 ||
            vector_extend_to(&out->node_of_function, function_count) < 0 ||
            vector_extend_to(&weaving.node_depths, function_count) < 0 ||
            call_walk_stacks(&weaving.walk, weaving.costs.stacks.items, weaving.costs.stacks.count,
                             &(struct call_walk_visitor){ enter, leave, &weaving }) < 0)
                return -ENOMEM;

        if (with_counts && counted_applies(profile) && add_counts(&weaving) < 0)
                return -ENOMEM;

        sort_graph(out);
        return list_edges(out) < 0 ? -ENOMEM : find_cycles(out);
}

int call_graph_build(const struct profile *profile, struct call_graph *out)
{
        return build(profile, false, out);
}

int call_graph_build_counted(const struct profile *profile, struct call_graph *out)
{
        return build(profile, true, out);
}

void call_graph_free(struct call_graph *graph)
{
        vector_free(&graph->nodes);
        vector_free(&graph->edges);
        vector_free(&graph->cycles);
        vector_free(&graph->node_of_function);
        vector_free(&graph->listed_edges);
}
