#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/views/graph_view.h"
#include "lib/base/numbers.h"

enum {
        DEFAULT_TEXT_ENTRIES = 30,
        DEFAULT_TEXT_NEIGHBOURS = 10,
};

/* `[truncated]` is a caller, but no function, and has no entry. */
static int choose_entries(const struct call_graph *graph, const u32_vector *function_ids,
                          u32_vector *entries)
{
        for (uint32_t i = 0; i < graph->nodes.count; i++) {
                uint32_t id = graph->nodes.items[i].function_id;
                if (id && (!function_ids->count || u32_vector_has(function_ids, id)) &&
                    vector_push(entries, i) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int run_graph(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(lookup_free) struct lookup lookup = { 0 };
        _cleanup_(call_graph_free) struct call_graph graph = { 0 };
        _cleanup_vector_ u32_vector entries = { 0 };
        const char *function = arguments->operands[0];
        enum output_format format = arguments_get_format(arguments);
        uint64_t limit = 0;

        int r = arguments_get_limit(arguments, format, DEFAULT_TEXT_ENTRIES, &limit, err);
        if (r < 0)
                return r;

        r = reading_open(&reading, arguments, /* reference= */ NULL, err);
        if (r < 0)
                return r;

        if (function) {
                r = reading_look_up(&reading, function, LOOKUP_SEVERAL | LOOKUP_BODIES, &lookup,
                                    err);
                if (r != 0)
                        return r;
        }

        r = call_graph_build_counted(reading.profile, &graph);
        if (r < 0)
                return r;

        r = choose_entries(&graph, &lookup.function_ids, &entries);
        if (r < 0)
                return r;

        struct graph_view view = {
                .profile = reading.profile,
                .graph = &graph,
                .entries = &entries,
                .most_neighbours = limit && !function ? DEFAULT_TEXT_NEIGHBOURS : SIZE_MAX,
        };
        size_t left_out = limit && entries.count > limit ? entries.count - limit : 0;
        entries.count -= left_out;

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        r = graph_write(&view, format, &terminal);
        if (r < 0)
                return r;

        if (format == OUTPUT_TEXT && left_out && !arguments_get(arguments, "limit")) {
                fputc('\n', terminal.file);
                terminal_line(&terminal, STYLE_DIM, "%s more; %s--limit 0 shows all",
                              format_integer(left_out).text,
                              function ? "" : "name a function, or ");
        }
        return 0;
}

static const struct option_spec options[] = {
        { .name = "limit",
          .letter = 'n',
          .kind = VALUE_NUMBER,
          .help = "at most N functions, or 0 for all; 30 in text" },
        { 0 },
};

const struct command graph_command = {
        .name = "graph",
        .operands = "[FUNCTION]",
        .operand_kind = VALUE_TEXT,
        .summary = "Show each function between its callers and its callees",
        .details = "As in gprof, callers are above a function and callees below it, each with the\n"
                   "cost of the calls between the two. Unlike gprof's, those costs are measured.\n"
                   "\n"
                   "Examples:\n"
                   "  hotline graph\n"
                   "  hotline graph malloc\n"
                   "  hotline graph --hide 'libc\\.so' --format json\n",
        .options = { options, selection_options, format_options, filter_options },
        .most_operands = 1,
        .run = run_graph,
};
