/* A call tree without its small branches. */
#pragma once

#include "query/views/call_tree.h"

/* As call_tree_build(), but the shape's `least_percent` is a share of the tree itself and not of
 * the whole profile, so that a small function or a narrow filter has a tree worth seeing too. */
int pruned_tree_build(const struct profile *profile, const struct call_tree_shape *shape,
                      struct call_tree *out);

/* Whether a branch was left out for being small, and not for being deep. */
bool pruned_tree_lacks_small_branches(const struct call_tree *tree,
                                      const struct call_tree_shape *shape);
