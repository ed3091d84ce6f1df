/* A call graph as gprof lays it out: each function between its callers and its callees. */
#pragma once

#include "client/output/text/table.h"
#include "query/views/call_graph.h"

struct graph_view {
        const struct profile *profile;
        const struct call_graph *graph;
        const u32_vector *entries; /* indexes of nodes */
        size_t most_neighbours;    /* callers, and callees, of an entry in text */
};

int graph_write(const struct graph_view *view, enum output_format format,
                const struct terminal *terminal);
