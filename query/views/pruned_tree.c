#include "query/views/pruned_tree.h"

static int cost_of_tree(const struct profile *profile, const struct call_tree_shape *shape,
                        struct cost *out)
{
        _cleanup_(call_tree_free) struct call_tree top = { 0 };
        struct call_tree_shape first_level = {
                .direction = shape->direction,
                .function_ids = shape->function_ids,
                .most_levels = 1,
        };

        if (!shape->function_ids) {
                *out = profile->shown;
                return 0;
        }

        int r = call_tree_build(profile, &first_level, &top);
        if (r < 0)
                return r;

        *out = top.nodes.items[0].total;
        return 0;
}

int pruned_tree_build(const struct profile *profile, const struct call_tree_shape *shape,
                      struct call_tree *out)
{
        struct call_tree_shape scaled = *shape;
        struct cost cost;

        int r = cost_of_tree(profile, shape, &cost);
        if (r < 0)
                return r;

        if (cost.weight < profile->whole.weight)
                scaled.least_percent *= profile_percent(profile, &cost) / 100;
        return call_tree_build(profile, &scaled, out);
}

bool pruned_tree_lacks_small_branches(const struct call_tree *tree,
                                      const struct call_tree_shape *shape)
{
        vector_foreach(node, &tree->nodes)
                if (node->omitted_count &&
                    (!shape->most_levels || node->level < shape->most_levels))
                        return true;
        return false;
}
