#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/heading.h"
#include "client/output/text/views/tree_view.h"
#include "query/views/pruned_tree.h"

static int read_shape(const struct arguments *arguments, enum output_format format,
                      struct call_tree_shape *shape, struct error *err)
{
        uint64_t depth = 0;

        int r = arguments_get_number(arguments, "depth", 0, UINT32_MAX, &depth, err);
        if (r < 0)
                return r;

        *shape = (struct call_tree_shape){
                .direction = arguments_get(arguments, "bottom-up") ? TREE_BOTTOM_UP : TREE_TOP_DOWN,
                .least_percent = format == OUTPUT_TEXT ? 0.5 : 0.01,
                .most_levels = depth,
        };
        return arguments_get_percent(arguments, "min-percent", &shape->least_percent, err);
}

static int run_tree(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(lookup_free) struct lookup lookup = { 0 };
        _cleanup_(call_tree_free) struct call_tree tree = { 0 };
        _cleanup_(table_free) struct table_data table = { 0 };
        enum output_format format = arguments_get_format(arguments);
        const char *function = arguments->operands[0];
        struct call_tree_shape shape;

        int r = read_shape(arguments, format, &shape, err);
        if (r < 0)
                return r;

        r = reading_open(&reading, arguments, /* reference= */ NULL, err);
        if (r < 0)
                return r;

        if (function) {
                /* Bottom-up, a body would take its samples from the function that holds it. */
                enum lookup_flags flags = shape.direction == TREE_TOP_DOWN ? LOOKUP_BODIES : 0;

                r = reading_look_up(&reading, function, flags, &lookup, err);
                if (r != 0)
                        return r;

                shape.function_ids = &lookup.function_ids;
        }

        r = pruned_tree_build(reading.profile, &shape, &tree);
        if (r < 0)
                return r;

        r = tree_table_fill(&table, reading.profile, &shape, &tree, format);
        if (r < 0)
                return r;

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        r = view_write(reading.profile, &table, format, &terminal);
        if (r < 0)
                return r;

        if (format == OUTPUT_TEXT && pruned_tree_lacks_small_branches(&tree, &shape))
                terminal_line(
                        &terminal, STYLE_DIM,
                        "branches under %g%% of this tree are left out; --min-percent 0 shows all",
                        shape.least_percent);
        return 0;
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
