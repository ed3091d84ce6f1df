#include "query/views/flame_layout.h"

#include <assert.h>

#include "lib/base/interner.h"
#include "query/views/call_tree.h"
#include "query/views/function_names.h"

enum {
        MOST_BOXES = 20000
};

struct box_index {
        struct interner names;
        struct hashmap box_of_step; /* by parent and function */
};

static void box_index_free(struct box_index *box_index)
{
        interner_free(&box_index->names);
        hashmap_free(&box_index->box_of_step);
}

/* Two sides are matched by function name alone, since ids mean nothing in another session and a
 * rebuilt binary may have another name. */
static int find_box(struct flame_layout *flame, struct box_index *box_index,
                    const struct session *session, const struct call_tree_node *node,
                    uint32_t parent, uint32_t *out)
{
        struct flame_box box = {
                .name = "[truncated]",
                .kind = CODE_OTHER,
                .is_inlined = node->is_inlined,
                .parent = parent,
                .level = node->level,
        };
        uint32_t function = node->function_id;

        if (function) {
                box.name = session->functions.items[function].name;
                box.module = session_module(session, function)->label;
                box.kind = code_kind_of(session_module(session, function));
        }
        if (flame->side_count > 1 &&
            interner_add_string(&box_index->names, box.name, &function) < 0)
                return -ENOMEM;

        *out = hashmap_get(&box_index->box_of_step, hashmap_pair(parent, function));
        if (*out) {
                flame->boxes.items[*out].module = box.module;
                flame->boxes.items[*out].is_inlined &= box.is_inlined;
                return 0;
        }
        *out = flame->boxes.count;
        if (vector_push(&flame->boxes, box) < 0)
                return -ENOMEM;
        return hashmap_put(&box_index->box_of_step, hashmap_pair(parent, function), *out);
}

static int add_side(struct flame_layout *flame, struct box_index *box_index, size_t number)
{
        const struct profile *profile = flame->comparison.profiles[number];
        _cleanup_(call_tree_free) struct call_tree tree = { 0 };
        _cleanup_vector_ u32_vector box_of_node = { 0 };
        struct call_tree_shape shape = { 0 };

        if (profile->shown.weight)
                shape.least_percent =
                        FLAME_LEAST_PERCENT * profile_percent(profile, &profile->shown) / 100;
        if (call_tree_build(profile, &shape, &tree) < 0 ||
            vector_extend_to(&box_of_node, tree.nodes.count) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < tree.nodes.count; i++) {
                const struct call_tree_node *node = &tree.nodes.items[i];
                if (i > 0 && find_box(flame, box_index, profile->session, node,
                                      box_of_node.items[node->parent], &box_of_node.items[i]) < 0)
                        return -ENOMEM;

                struct flame_box *box = &flame->boxes.items[box_of_node.items[i]];
                struct flame_side *side = &box->sides[number];
                side->is_complete =
                        !node->omitted_count && (side->is_complete || !side->total.weight);
                cost_add(&side->total, &node->total);
                cost_add(&side->self, &node->self);
                side->value = comparison_amount(&flame->comparison, number, &side->total);
                box->width = box->sides[BEFORE].value + box->sides[AFTER].value;
                flame->omits_boxes |= node->omitted_count > 0;
        }
        return 0;
}

static int compare_widths(const void *left, const void *right)
{
        return COMPARE(*(const double *)right, *(const double *)left);
}

/* A box is never wider than its parent, so the widest ones make a tree. */
static int keep_widest(struct flame_layout *flame)
{
        _cleanup_vector_ VECTOR(double) widths = { 0 };
        _cleanup_vector_ u32_vector new_index = { 0 };
        double too_narrow = 0;
        size_t kept = 1;

        if (vector_extend_to(&new_index, flame->boxes.count) < 0)
                return -ENOMEM;
        if (flame->boxes.count > MOST_BOXES) {
                vector_foreach(box, &flame->boxes)
                        if (vector_push(&widths, box->width) < 0)
                                return -ENOMEM;
                vector_sort(&widths, compare_widths);
                too_narrow = widths.items[MOST_BOXES];
                flame->omits_boxes = true;
        }

        for (size_t i = 1; i < flame->boxes.count; i++) {
                struct flame_box box = flame->boxes.items[i];
                if (box.width <= too_narrow)
                        continue;

                box.parent = new_index.items[box.parent];
                new_index.items[i] = kept;
                flame->boxes.items[kept++] = box;
        }
        flame->boxes.count = kept;
        return 0;
}

static int compare_places(const void *left, const void *right)
{
        const struct flame_box *a = *(struct flame_box *const *)left;
        const struct flame_box *b = *(struct flame_box *const *)right;

        if (a->parent != b->parent)
                return COMPARE(a->parent, b->parent);

        int order = COMPARE(b->width, a->width) ?: strcmp(a->name, b->name);
        return order ?: COMPARE(a, b);
}

static int lay_out(struct flame_layout *flame)
{
        _cleanup_vector_ VECTOR(struct flame_box *) order = { 0 };
        double all = flame->boxes.items[0].width;

        flame->boxes.items[0].width = 1;
        for (size_t i = 1; i < flame->boxes.count; i++)
                if (vector_push(&order, &flame->boxes.items[i]) < 0)
                        return -ENOMEM;
        vector_sort(&order, compare_places);

        for (size_t i = 0; i < order.count; i++) {
                struct flame_box *box = order.items[i], *previous = i ? order.items[i - 1] : NULL;
                const struct flame_box *parent = &flame->boxes.items[box->parent];

                box->left = previous && previous->parent == box->parent
                                    ? previous->left + previous->width
                                    : parent->left;
                box->width /= all;
                for (size_t side = 0; side < flame->side_count; side++)
                        if (!box->sides[side].total.weight)
                                box->sides[side].is_complete = parent->sides[side].is_complete;
                flame->level_count = MAX(flame->level_count, box->level + 1);
        }
        return 0;
}

int flame_layout_build(struct flame_layout *flame)
{
        _cleanup_(box_index_free) struct box_index box_index = { 0 };

        assert(flame->side_count <= SIDE_COUNT);
        assert(flame->boxes.count == 0);

        flame->level_count = 1;
        if (vector_push(&flame->boxes, (struct flame_box){ .name = "all", .kind = CODE_OTHER }) < 0)
                return -ENOMEM;

        for (size_t side = 0; side < flame->side_count; side++) {
                int r = add_side(flame, &box_index, side);
                if (r < 0)
                        return r;
        }

        int r = name_shorten_both(flame->comparison.profiles[BEFORE],
                                  flame->comparison.profiles[AFTER], &flame->short_names);
        if (r < 0)
                return r;

        r = keep_widest(flame);
        if (r < 0)
                return r;

        return lay_out(flame);
}

void flame_layout_free(struct flame_layout *flame)
{
        vector_free(&flame->boxes);
        short_names_free(&flame->short_names);
}

double flame_layout_change(const struct flame_layout *flame, const struct flame_box *box)
{
        /* Three standard deviations. A colour only draws the eye, so each box is judged alone. */
        const double false_alarm_risk = 0.0027;
        struct compared_cost change = { .is_total = box == flame->boxes.items };

        for (enum side i = BEFORE; i < SIDE_COUNT; i++) {
                const struct flame_side *all = &flame->boxes.items[0].sides[i];
                const struct flame_side *side = &box->sides[i];

                /* A cost that was too small to keep is taken to be the most that it could be. */
                change.amounts[i] = side->total.weight || side->is_complete
                                            ? side->value
                                            : all->value * FLAME_LEAST_PERCENT / 100;
                change.costs[i] = &side->total;
        }

        double before = change.amounts[BEFORE], after = change.amounts[AFTER];
        if (comparison_p_value(&flame->comparison, &change) < false_alarm_risk)
                return (after - before) / MAX(before, after);
        return 0;
}
