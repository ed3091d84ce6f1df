#include "client/output/text/views/graph_view.h"

#include <assert.h>
#include <inttypes.h>

#include "client/output/text/cost_row.h"
#include "client/output/text/count_cells.h"
#include "client/output/text/heading.h"
#include "lib/base/numbers.h"

enum role {
        ROLE_CALLER,
        ROLE_FUNCTION,
        ROLE_CALLEE
};

/* A line of an entry: the function, or a neighbour with the cost of the calls between them. */
struct line {
        uint32_t entry;
        enum role role;
        uint32_t node;
        bool is_inlined;
        const struct cost *self;
        const struct cost *total;
        const struct call_graph_edge *edge; /* NULL for the function itself */
};

static struct line own_line(const struct call_graph *graph, uint32_t entry)
{
        const struct call_graph_node *node = &graph->nodes.items[entry];

        return (struct line){
                .entry = entry,
                .role = ROLE_FUNCTION,
                .node = entry,
                .is_inlined = node->is_inlined,
                .self = &node->self,
                .total = &node->total,
        };
}

static const struct edge_list *neighbours(const struct call_graph *graph, uint32_t entry,
                                          enum role role)
{
        assert(role != ROLE_FUNCTION);

        return role == ROLE_CALLER ? &graph->nodes.items[entry].callers
                                   : &graph->nodes.items[entry].callees;
}

static struct line neighbour_line(const struct call_graph *graph, uint32_t entry, enum role role,
                                  size_t rank)
{
        const struct call_graph_edge *edge =
                &graph->edges.items[neighbours(graph, entry, role)->items[rank]];
        bool is_callee = role == ROLE_CALLEE;

        return (struct line){
                .entry = entry,
                .role = role,
                .node = is_callee ? edge->callee : edge->caller,
                .is_inlined =
                        is_callee ? edge->is_inlined : graph->nodes.items[edge->caller].is_inlined,
                .self = &edge->self,
                .total = &edge->total,
                .edge = edge,
        };
}

static struct cost children_cost(struct line line)
{
        return (struct cost){ .samples = line.total->samples - line.self->samples,
                              .weight = line.total->weight - line.self->weight };
}

static const char *module_label(const struct graph_view *view, uint32_t node)
{
        uint32_t function_id = view->graph->nodes.items[node].function_id;
        return function_id ? session_module(view->profile->session, function_id)->label : NULL;
}

static const char *function_name(const struct graph_view *view, uint32_t node)
{
        return session_function_name(view->profile->session,
                                     view->graph->nodes.items[node].function_id);
}

static struct cost_row costs_of(const struct profile *profile, struct line line)
{
        return (struct cost_row){ .profile = profile, .self = line.self, .total = line.total };
}

static void put_costs(struct table_data *table, const struct profile *profile, struct line line)
{
        struct cost_row costs = costs_of(profile, line);
        struct cost children = children_cost(line);

        cost_row_put_samples(table, &costs, COST_SELF);
        cost_row_put_samples(table, &costs, COST_TOTAL);
        cost_row_put_percent(table, &costs, COST_SELF, /* title= */ NULL);
        cost_row_put_percent(table, &costs, COST_TOTAL, /* title= */ NULL);
        cost_row_put_amount(table, &costs, COST_SELF, /* is_shown= */ false);
        table_put(table, COLUMN("children_s"), cell_real(profile_seconds(profile, &children)));
        cost_row_put_amount(table, &costs, COST_TOTAL, /* is_shown= */ false);
}

/* The exact counts of the line's function or, on a neighbour's line, of the edge's callee. */
static const struct function_count *count_of(const struct graph_view *view, struct line line)
{
        return counted_function(
                view->profile,
                view->graph->nodes.items[line.edge ? line.edge->callee : line.node].function_id);
}

/* As in gprof, 1+13528 is one call from outside and 13528 from itself. */
static struct cell calls_text(struct table_data *table, const struct graph_view *view,
                              struct line line)
{
        const struct function_count *count = count_of(view, line);

        if (line.edge || count->recursive_calls == 0 || count->recursive_calls == NOT_MEASURED)
                return count_cell(table, line.edge ? line.edge->calls : count->calls,
                                  counted_is_lower_bound(count));
        return table_format(table, "%s%" PRIu64 "+%" PRIu64,
                            counted_is_lower_bound(count) ? "≥" : "",
                            count->calls - count->recursive_calls, count->recursive_calls);
}

static void put_values(struct table_data *table, const struct graph_view *view, struct line line)
{
        const struct call_graph_node *node = &view->graph->nodes.items[line.node];

        table_put(table, COLUMN("index"), cell_integer(line.node + 1));
        table_put(table, COLUMN("function"), cell_text(function_name(view, line.node)));
        table_put(table, COLUMN("inlined"), cell_boolean(line.is_inlined));
        table_put(table, COLUMN("module"), cell_text(module_label(view, line.node)));
        table_put(table, COLUMN("recursive"), cell_boolean(node->calls_itself || node->cycle));
        table_put(table, COLUMN("cycle"), node->cycle ? cell_integer(node->cycle) : CELL_NONE);
        put_costs(table, view->profile, line);
        table_put(table, COLUMN("calls"),
                  cell_integer(line.edge ? line.edge->calls : count_of(view, line)->calls));
        if (view->profile->session->counts.has_calls)
                table_put(table, COLUMN("recursive_calls"),
                          line.edge ? CELL_NONE
                                    : cell_integer(count_of(view, line)->recursive_calls));

        struct cost_row costs = costs_of(view->profile, line);
        costs.function_id = node->function_id;
        cost_row_put_values(table, &costs);
        cost_row_put_language(table, &costs);
}

static void add_csv_line(struct table_data *table, const struct graph_view *view, struct line line)
{
        static const char *const roles[] = { "caller", "function", "callee" };

        table_add_row(table);
        table_put(table, COLUMN("entry"), cell_integer(line.entry + 1));
        table_put(table, COLUMN("role"), cell_text(roles[line.role]));
        put_values(table, view, line);
}

static void add_csv_neighbours(struct table_data *table, const struct graph_view *view,
                               uint32_t entry, enum role role)
{
        for (size_t i = 0; i < neighbours(view->graph, entry, role)->count; i++)
                add_csv_line(table, view, neighbour_line(view->graph, entry, role, i));
}

static int write_csv(const struct graph_view *view, FILE *file)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        /* The titles must be there even if no function is. */
        struct call_graph blank = { .nodes = { &(struct call_graph_node){ 0 }, 1 } };
        add_csv_line(&table, &(struct graph_view){ view->profile, &blank }, own_line(&blank, 0));
        table_clear_rows(&table);

        vector_foreach(entry, view->entries) {
                add_csv_neighbours(&table, view, *entry, ROLE_CALLER);
                add_csv_line(&table, view, own_line(view->graph, *entry));
                add_csv_neighbours(&table, view, *entry, ROLE_CALLEE);
        }
        return table_write_csv(&table, file);
}

static json_t *neighbours_to_json(const struct graph_view *view, uint32_t entry, enum role role)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        for (size_t i = 0; i < neighbours(view->graph, entry, role)->count; i++) {
                table_add_row(&table);
                put_values(&table, view, neighbour_line(view->graph, entry, role, i));
        }
        return table_to_json(&table);
}

static json_t *cycles_to_json(const struct graph_view *view)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        vector_foreach(cycle, &view->graph->cycles) {
                struct line line = { .self = &cycle->self, .total = &cycle->total };
                struct cost_row costs = costs_of(view->profile, line);

                table_add_row(&table);
                table_put(&table, COLUMN("cycle"), cell_integer(table.row_count));
                table_put(&table, COLUMN("size"), cell_integer(cycle->size));
                put_costs(&table, view->profile, line);
                cost_row_put_values(&table, &costs);
        }
        return table_to_json(&table);
}

static int write_json(const struct graph_view *view, FILE *file)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        vector_foreach(entry, view->entries) {
                table_add_row(&table);
                put_values(&table, view, own_line(view->graph, *entry));
        }

        json_auto_t *rows = table_to_json(&table);
        for (size_t i = 0; i < view->entries->count; i++) {
                json_t *row = json_array_get(rows, i);
                uint32_t entry = view->entries->items[i];

                if (json_object_set_new(row, "callers",
                                        neighbours_to_json(view, entry, ROLE_CALLER)) < 0)
                        return -ENOMEM;
                if (json_object_set_new(row, "callees",
                                        neighbours_to_json(view, entry, ROLE_CALLEE)) < 0)
                        return -ENOMEM;
        }
        return json_write(json_pack("{so sO so}", "session", heading_to_json(view->profile), "rows",
                                    rows, "cycles", cycles_to_json(view)),
                          file);
}

/* A row of text. A zeroed one is blank. */
struct text_row {
        struct cell index, total, self, children, calls, module, function;
};

static void add_text_row(struct table_data *table, const struct profile *profile, enum style style,
                         struct text_row row)
{
        enum column_look look = cost_row_amount_look(profile);

        table_add_row(table);
        table_style_row(table, style);
        table_put(table, TEXT_COLUMN("index", SHOW_TEXT), row.index);
        table_put(table, TEXT_COLUMN("total", SHOW_PERCENT), row.total);
        table_put(table, TEXT_COLUMN("self", look), row.self);
        table_put(table, TEXT_COLUMN("children", look), row.children);
        table_put(table, TEXT_COLUMN("calls", SHOW_NUMBER), row.calls);
        table_put(table, TEXT_COLUMN("module", SHOW_NAME), row.module);
        table_put(table, TEXT_COLUMN("callers, function, callees", SHOW_FUNCTION), row.function);
}

static void add_text_line(struct table_data *table, const struct graph_view *view, struct line line)
{
        const struct profile *profile = view->profile;
        const struct call_graph_node *node = &view->graph->nodes.items[line.node];
        bool is_own = line.role == ROLE_FUNCTION;
        struct cost children = children_cost(line);
        char cycle[32] = "";

        if (node->cycle)
                snprintf(cycle, sizeof(cycle), " <cycle %u>", node->cycle);
        add_text_row(
                table, profile, is_own ? STYLE_BOLD : STYLE_PLAIN,
                (struct text_row){
                        .index = is_own ? table_format(table, "[%u]", line.node + 1) : CELL_NONE,
                        .total = cell_real(profile_percent(profile, line.total)),
                        .self = cost_row_amount_cell(profile, line.self),
                        .children = cost_row_amount_cell(profile, &children),
                        .calls = calls_text(table, view, line),
                        .module = cell_text(module_label(view, line.node)),
                        .function = table_format(
                                table, "%s%s%s%s%s [%u]", is_own ? "" : "    ",
                                table_shorten(table, function_name(view, line.node)),
                                line.is_inlined ? " (inlined)" : "",
                                !is_own && line.node == line.entry ? " (recursive)" : "", cycle,
                                line.node + 1),
                });
}

/* The hottest neighbours are nearest to the function, on both sides. */
static void add_neighbours(struct table_data *table, const struct graph_view *view, uint32_t entry,
                           enum role role)
{
        size_t count = neighbours(view->graph, entry, role)->count,
               listed = MIN(count, view->most_neighbours), lines = listed + (listed < count);

        for (size_t i = 0; i < lines; i++) {
                size_t rank = role == ROLE_CALLER ? lines - 1 - i : i;
                if (rank < listed) {
                        add_text_line(table, view, neighbour_line(view->graph, entry, role, rank));
                        continue;
                }

                struct cell more =
                        table_format(table, "    %s more", format_integer(count - listed).text);
                add_text_row(table, view->profile, STYLE_DIM,
                             (struct text_row){ .function = more });
        }
}

static void write_cycles(const struct graph_view *view, const struct terminal *terminal)
{
        const char *gap = "\n";

        for (uint32_t number = 1; number <= view->graph->cycles.count; number++) {
                const struct call_graph_cycle *cycle = &view->graph->cycles.items[number - 1];
                bool is_shown = false;

                vector_foreach(entry, view->entries)
                        is_shown |= view->graph->nodes.items[*entry].cycle == number;
                if (!is_shown)
                        continue;

                fputs(gap, terminal->file);
                gap = "";
                terminal_line(terminal, STYLE_PLAIN,
                              "cycle %u as a whole: %s functions, %s total, %s self", number,
                              format_integer(cycle->size).text,
                              format_percent(profile_percent(view->profile, &cycle->total)).text,
                              format_percent(profile_percent(view->profile, &cycle->self)).text);
        }
}

static int write_text(const struct graph_view *view, const struct terminal *terminal)
{
        _cleanup_(table_free) struct table_data table = { .hides_zeroes = true };

        table_use_names_of(&table, view->profile);
        vector_foreach(entry, view->entries) {
                if (table.row_count)
                        add_text_row(&table, view->profile, STYLE_PLAIN, (struct text_row){ 0 });
                add_neighbours(&table, view, *entry, ROLE_CALLER);
                add_text_line(&table, view, own_line(view->graph, *entry));
                add_neighbours(&table, view, *entry, ROLE_CALLEE);
        }

        int r = view_write(view->profile, &table, OUTPUT_TEXT, terminal);
        if (r < 0)
                return r;

        write_cycles(view, terminal);
        return 0;
}

int graph_write(const struct graph_view *view, enum output_format format,
                const struct terminal *terminal)
{
        if (format == OUTPUT_TEXT)
                return write_text(view, terminal);
        if (format == OUTPUT_JSON)
                return write_json(view, terminal->file);
        return write_csv(view, terminal->file);
}
