/* The part of the call graph that is worth drawing, and small enough to lay out. */
#pragma once

#include "query/views/call_graph.h"

struct pruned_edge {
        uint32_t caller; /* indexes into `nodes` */
        uint32_t callee;
        bool is_inlined;  /* every time */
        bool is_indirect; /* at least once, through functions that were left out */
        struct cost total;
};

/* Nodes and edges are in order of falling total. */
struct pruned_graph {
        struct call_graph whole;
        VECTOR(const struct call_graph_node *) nodes;
        VECTOR(struct pruned_edge) edges;
        size_t omitted_edge_count;
        struct cost self; /* of all `nodes` */
};

/* `out` starts zeroed, and needs pruned_graph_free() in any case. Returns 0 or -ENOMEM. */
int pruned_graph_build(const struct profile *profile, struct pruned_graph *out);
void pruned_graph_free(struct pruned_graph *graph);
