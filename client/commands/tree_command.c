#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/heading.h"
#include "client/output/text/tree_view.h"

/* A small function has a tree worth seeing too, so what is left out is a share of the tree itself.
 */
static int build_tree(const struct profile *profile, struct call_tree_shape shape,
                      struct call_tree *tree)
{
        _cleanup_(call_tree_free) struct call_tree top = { 0 };
        struct cost all = profile->shown;

        if (shape.function_ids) {
                if (call_tree_build(profile,
                                    &(struct call_tree_shape){ shape.direction, shape.function_ids,
                                                               .most_levels = 1 },
                                    &top) < 0)
                        return -ENOMEM;
                all = top.nodes.items[0].total;
        }
        if (all.weight < profile->whole.weight)
                shape.least_percent *= profile_percent(profile, &all) / 100;
        return call_tree_build(profile, &shape, tree);
}

static void write_omissions(const struct call_tree_shape *shape, const struct call_tree *tree,
                            const struct terminal *terminal)
{
        bool has_small = false;

        vector_foreach(node, &tree->nodes)
                has_small |= node->omitted_count &&
                             (!shape->most_levels || node->level < shape->most_levels);
        if (has_small)
                terminal_line(
                        terminal, STYLE_DIM,
                        "branches under %g%% of this tree are left out; --min-percent 0 shows all",
                        shape->least_percent);
}

static int run_tree(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(lookup_free) struct lookup lookup = { 0 };
        _cleanup_(call_tree_free) struct call_tree tree = { 0 };
        _cleanup_(table_free) struct table_data table = { 0 };
        enum output_format format = arguments_get_format(arguments);
        uint64_t depth = 0;

        int r = arguments_get_number(arguments, "depth", 0, UINT32_MAX, &depth, err);
        if (r < 0)
                return r;

        struct call_tree_shape shape = {
                .direction = arguments_get(arguments, "bottom-up") ? TREE_BOTTOM_UP : TREE_TOP_DOWN,
                .function_ids = arguments->operands[0] ? &lookup.function_ids : NULL,
                .least_percent = format == OUTPUT_TEXT ? 0.5 : 0.01,
                .most_levels = depth,
        };
        r = arguments_get_percent(arguments, "min-percent", &shape.least_percent, err)
                    ?: reading_open(&reading, arguments, NULL, err);
        if (r == 0 && arguments->operands[0])
                r = reading_look_up(&reading, arguments->operands[0], LOOKUP_FUNCTIONS, &lookup,
                                    err);
        if (r == 0)
                r = build_tree(reading.profile, shape, &tree)
                            ?: tree_table_fill(&table, reading.profile, &shape, &tree, format);
        if (r != 0)
                return r;

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        r = view_write(reading.profile, &table, format, &terminal);
        if (r == 0 && format == OUTPUT_TEXT)
                write_omissions(&shape, &tree, &terminal);
        return r;
}

static const struct option_spec options[] = {
        { .name = "bottom-up",
          .letter = 'b',
          .help = "start from where the time went, and list callers" },
        { .name = "min-percent",
          .kind = VALUE_PERCENT,
          .help = "leave out smaller branches; 0.5 in text, else 0.01" },
        { .name = "depth", .kind = VALUE_NUMBER, .help = "at most N levels" },
        { 0 },
};

const struct command tree_command = {
        .name = "tree",
        .operands = "[FUNCTION]",
        .operand_kind = VALUE_TEXT,
        .summary = "Show the call tree, top-down or bottom-up",
        .details =
                "Top-down, each function is followed by what it calls. Bottom-up, each function's\n"
                "self cost is split among its callers. With FUNCTION, the tree starts there.\n"
                "\n"
                "Examples:\n"
                "  hotline tree\n"
                "  hotline tree --bottom-up --depth 3\n"
                "  hotline tree --bottom-up malloc\n"
                "  hotline tree parse_line --min-percent 0\n",
        .options = { options, selection_options, format_options, filter_options },
        .most_operands = 1,
        .run = run_tree,
};
