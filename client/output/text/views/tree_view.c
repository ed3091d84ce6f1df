#include <assert.h>

#include "client/output/text/views/tree_view.h"

#include "client/output/text/cost_row.h"

enum {
        MOST_PLAIN_LEVELS = 16, /* in a deeper tree, an only child stays in its parent's column */
        MOST_INDENTS = 24,      /* further in, the outer lines give way to their number */
};

struct drawing {
        struct table_data *table;
        const struct profile *profile;
        const struct call_tree_shape *shape;
        const struct call_tree *tree;
        bool is_compact;
        u32_vector indent_of_level; /* along the path to the current node */
        byte_vector has_line;       /* by indent: a sibling is still to come there */
};

static void drawing_free(struct drawing *drawing)
{
        vector_free(&drawing->indent_of_level);
        vector_free(&drawing->has_line);
}

/* How many of the outer indents are left out. It grows in steps, so that neighbours line up. */
static uint32_t skipped_indents(uint32_t indent)
{
        const uint32_t step = MOST_INDENTS / 2;

        return indent > MOST_INDENTS ? (indent - step) / step * step : 0;
}

static struct cell draw_branch(struct drawing *drawing, uint32_t index)
{
        const struct call_tree_node *node = &drawing->tree->nodes.items[index],
                                    *parent = &drawing->tree->nodes.items[node->parent];
        bool is_last = index + 1 == parent->first_child + parent->child_count;
        bool stays = node->level == 1 || (drawing->is_compact && parent->child_count == 1);
        uint32_t indent = drawing->indent_of_level.items[node->level - 1] + !stays;
        char lines[(MOST_INDENTS + 4) * sizeof("│ ")] = "", *end = lines;

        drawing->indent_of_level.items[node->level] = indent;
        if (!stays)
                drawing->has_line.items[indent] = !is_last;

        uint32_t skipped = skipped_indents(indent);
        if (skipped)
                end += snprintf(lines, 16, "+%u ", skipped);
        for (uint32_t i = skipped + 1; i <= indent; i++) {
                bool has_line = drawing->has_line.items[i];
                if (i == indent && !stays)
                        end = stpcpy(end, has_line ? "├ " : "└ ");
                else
                        end = stpcpy(end, has_line ? "│ " : "  ");
        }
        if (stays && node->level > 1)
                stpcpy(end, "↳ ");

        return table_format(
                drawing->table, "%s%s%s", lines,
                table_shorten(drawing->table,
                              session_function_name(drawing->profile->session, node->function_id)),
                node->is_inlined ? " (inlined)" : "");
}

static void add_node(struct drawing *drawing, uint32_t index, bool is_text)
{
        struct table_data *table = drawing->table;
        const struct profile *profile = drawing->profile;
        const struct call_tree_node *node = &drawing->tree->nodes.items[index];
        bool is_all_self =
                drawing->shape->direction == TREE_BOTTOM_UP && !drawing->shape->function_ids;
        struct cost_row costs = { .profile = profile,
                                  .self = &node->self,
                                  .total = &node->total,
                                  .function_id = node->function_id };

        table_add_row(table);
        table_put(table, COLUMN("id"), cell_integer(index));
        table_put(table, COLUMN("parent"), node->parent ? cell_integer(node->parent) : CELL_NONE);
        table_put(table, COLUMN("depth"), cell_integer(MAX(node->level, 1) - 1));
        table_put(table, COLUMN("function"),
                  cell_text(session_function_name(profile->session, node->function_id)));
        table_put(table, COLUMN("inlined"), cell_boolean(node->is_inlined));
        cost_row_put_percent(table, &costs, COST_TOTAL, is_all_self ? "self" : "total");
        cost_row_put_bar(table, &costs, COST_TOTAL, /* is_shown= */ true);
        cost_row_put_amount(table, &costs, COST_TOTAL, /* is_shown= */ true);
        cost_row_put_samples(table, &costs, COST_TOTAL);
        cost_row_put_percent(table, &costs, COST_SELF, is_all_self ? NULL : "self");
        cost_row_put_amount(table, &costs, COST_SELF, /* is_shown= */ false);
        cost_row_put_samples(table, &costs, COST_SELF);
        cost_row_put_ratio(table, &costs, COST_TOTAL);
        table_put(table, COLUMN("omitted_children"), cell_integer(node->omitted_count));
        table_put(table, COLUMN("module", "module", SHOW_NAME),
                  cell_text(node->function_id
                                    ? session_module(profile->session, node->function_id)->label
                                    : NULL));
        cost_row_put_values(table, &costs);
        cost_row_put_language(table, &costs);
        if (is_text && index)
                table_put(table,
                          TEXT_COLUMN(drawing->shape->direction == TREE_TOP_DOWN
                                              ? "function, and what it calls"
                                              : "function, and its callers",
                                      SHOW_TREE),
                          draw_branch(drawing, index));
}

int tree_table_fill(struct table_data *table, const struct profile *profile,
                    const struct call_tree_shape *shape, const struct call_tree *tree,
                    enum output_format format)
{
        assert(table->row_count == 0);
        assert(tree->nodes.count > 0);

        uint32_t deepest = vector_last(&tree->nodes)->level;
        _cleanup_(drawing_free) struct drawing drawing = {
                .table = table,
                .profile = profile,
                .shape = shape,
                .tree = tree,
                .is_compact = deepest > MOST_PLAIN_LEVELS,
        };
        if (vector_extend_to(&drawing.indent_of_level, deepest + 1) < 0 ||
            vector_extend_to(&drawing.has_line, deepest + 1) < 0)
                return -ENOMEM;

        table->hides_zeroes = true;
        table_use_names_of(table, profile);
        for (uint32_t index = 0; (index = call_tree_next(tree, index));)
                add_node(&drawing, index, format == OUTPUT_TEXT);
        if (table->row_count == 0) {
                add_node(&drawing, /* index= */ 0, /* is_text= */ false);
                table_clear_rows(table);
        }
        return 0;
}
