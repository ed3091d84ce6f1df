/* Who calls whom, and at what cost. Every total counts a sample once, whatever the recursion. */
#pragma once

#include "query/profile/profile.h"

/* A run of indexes into the graph's `edges`, hottest first. */
struct edge_list {
        const uint32_t *items;
        size_t count;
};

struct call_graph_node {
        /* 0 for `[truncated]`, which calls the first function of each truncated stack. */
        uint32_t function_id;
        uint32_t location; /* any one of the function's */
        bool is_inlined;   /* as in a report's row */
        bool calls_itself;
        bool is_counted; /* listed for its own or a callee's counts, even without samples */
        uint32_t cycle;  /* an index into `cycles` plus one, or 0 */
        struct cost self;
        struct cost total;
        struct edge_list callers;
        struct edge_list callees;
};

struct call_graph_edge {
        uint32_t caller; /* indexes into `nodes`; equal where a function calls itself */
        uint32_t callee;
        bool is_inlined;   /* every time */
        struct cost self;  /* of stacks that end with this call */
        struct cost total; /* of stacks that have this call anywhere */
        uint64_t calls;    /* or NOT_MEASURED */
};

/* Two or more functions that each lead to all the others, as in gprof. */
struct call_graph_cycle {
        uint32_t size;
        struct cost self;
        struct cost total;
};

/* Nodes and edges are in order of falling total, and cycles in that of their first nodes. */
struct call_graph {
        VECTOR(struct call_graph_node) nodes;
        VECTOR(struct call_graph_edge) edges;
        VECTOR(struct call_graph_cycle) cycles;

        u32_vector node_of_function; /* plus one; 0 for a function that no stack has */
        u32_vector listed_edges;     /* what the edge lists point into */
};

/* `out` starts zeroed, and needs call_graph_free() in any case. Returns 0 or -ENOMEM. */
int call_graph_build(const struct profile *profile, struct call_graph *out);

/* The same, with the calls on its edges, and the functions and edges that were only counted. */
int call_graph_build_counted(const struct profile *profile, struct call_graph *out);
void call_graph_free(struct call_graph *graph);

/* Returns NULL if no stack has the function. */
static inline const struct call_graph_node *call_graph_find(const struct call_graph *graph,
                                                            uint32_t function_id)
{
        uint32_t position = graph->node_of_function.items[function_id];
        return position ? &graph->nodes.items[position - 1] : NULL;
}
