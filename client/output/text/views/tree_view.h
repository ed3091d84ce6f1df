/* A call tree as a table, with a row for each node in depth-first order. */
#pragma once

#include "client/output/text/table.h"
#include "query/views/call_tree.h"

/* Fills an empty table. Returns 0 or -ENOMEM. */
int tree_table_fill(struct table_data *table, const struct profile *profile,
                    const struct call_tree_shape *shape, const struct call_tree *tree,
                    enum output_format format);
