/* The call graph in Graphviz's language. Self cost sets the size of a box, and total cost the heat
 * of a box or an arrow. */

#include "client/output/export/caption.h"
#include "client/output/export/export.h"
#include "client/output/export/markup.h"
#include "lib/base/numbers.h"
#include "query/profile/counted.h"
#include "query/views/function_names.h"
#include "query/views/pruned_graph.h"

/* In columns. */
enum {
        LONGEST_NAME = 56,
        LONGEST_FULL_NAME = 1024,
        LONGEST_LINE = 140
};

static double heat_of(const struct profile *profile, const struct cost *cost)
{
        return sqrt((double)cost->weight / (double)profile->shown.weight);
}

/* From grey through amber to red, as a hue, a saturation and a value. */
static void write_colour(FILE *file, const char *attribute, double heat, double saturation,
                         double value)
{
        fprintf(file, " %s=\"%.3f %.3f %.3f\"", attribute, 0.02 + 0.1 * (1 - heat),
                saturation * MIN(1, 1.5 * heat), value);
}

static void write_cost(FILE *file, const struct profile *profile, const struct cost *cost)
{
        fprintf(file, "%s (%s)", format_percent(profile_percent(profile, cost)).text,
                amount_format(profile_amount(profile, cost)).text);
}

static void write_calls(FILE *file, const struct function_count *count)
{
        if (count->calls != NOT_MEASURED)
                fprintf(file, "\\ncalls %s%s", counted_is_lower_bound(count) ? "≥" : "",
                        format_integer(count->calls).text);
}

static int write_node(FILE *file, const struct profile *profile, const struct call_graph_node *node,
                      size_t index)
{
        const struct session *session = profile->session;
        double heat = heat_of(profile, &node->total), own_heat = heat_of(profile, &node->self);

        fprintf(file, "  n%zu [label=\"", index);
        if (!node->function_id) {
                fputs("[truncated]", file);
        } else {
                const char *name = session->functions.items[node->function_id].name;
                size_t width = profile->filter->has_full_names ? LONGEST_FULL_NAME : LONGEST_NAME;

                if (markup_write_name(file, MARKUP_DOT, name_as_shown(profile, name), width) < 0)
                        return -ENOMEM;
                fputs(node->is_inlined ? "\\ninlined in " : "\\n", file);
                if (markup_write(file, MARKUP_DOT,
                                 session_module(session, node->function_id)->label,
                                 LONGEST_NAME) < 0)
                        return -ENOMEM;
        }

        if (node->self.weight) {
                fputs("\\nself ", file);
                write_cost(file, profile, &node->self);
        }
        if (node->total.weight > node->self.weight) {
                fputs("\\ntotal ", file);
                write_cost(file, profile, &node->total);
        }
        write_calls(file, counted_function(profile, node->function_id));
        fprintf(file, "\" fontsize=%.0f tooltip=\"%s samples, %s of them here\"",
                10 + 16 * own_heat, format_integer(node->total.samples).text,
                format_integer(node->self.samples).text);
        write_colour(file, "color", heat, 0.8, 0.75);
        write_colour(file, "fillcolor", MAX(own_heat, heat / 5), 0.45, 0.99);
        fputs("]\n", file);
        return 0;
}

static void write_edge(FILE *file, const struct profile *profile, const struct pruned_edge *edge)
{
        double heat = heat_of(profile, &edge->total);

        fprintf(file,
                "  n%u -> n%u [label=\" %s%s\" tooltip=\"%s samples\" penwidth=%.1f weight=%.0f%s",
                edge->caller, edge->callee,
                format_percent(profile_percent(profile, &edge->total)).text,
                edge->is_inlined ? " inlined" : "", format_integer(edge->total.samples).text,
                0.7 + 3.5 * heat * heat, 1 + 50 * heat * heat,
                edge->is_indirect ? " style=dashed" : "");
        write_colour(file, "color", heat, 0.8, 0.75);
        fputs("]\n", file);
}

static int write_caption(FILE *file, const struct profile *profile,
                         const struct pruned_graph *graph)
{
        _cleanup_(caption_free) struct caption caption = { 0 };
        if (caption_build(profile, &caption) < 0)
                return -ENOMEM;

        /* Graphviz limits the length of a string, but not that of a sum of strings. */
        fputs("  label=\"", file);
        vector_foreach(line, &caption.lines) {
                if (markup_write(file, MARKUP_DOT, *line, LONGEST_LINE) < 0)
                        return -ENOMEM;
                fputs("\\l\" +\n    \"", file);
        }
        if (graph->nodes.count > 0 && graph->nodes.count < graph->whole.nodes.count)
                fprintf(file,
                        "showing %zu of %s functions, with %s of self cost; dashed arrows pass "
                        "through others\\l",
                        graph->nodes.count, format_integer(graph->whole.nodes.count).text,
                        format_percent(profile_percent(profile, &graph->self)).text);
        if (graph->omitted_edge_count)
                fprintf(file, "minor arrows left out: %s\\l",
                        format_integer(graph->omitted_edge_count).text);
        fputs(" \"\n", file);
        return 0;
}

int export_dot(const struct profile *profile, FILE *file, struct error *err)
{
        _cleanup_(pruned_graph_free) struct pruned_graph graph = { 0 };
        if (pruned_graph_build(profile, &graph) < 0)
                return error_no_memory(err);

        fputs("digraph \"Call graph\" {\n"
              "  graph [fontname=Helvetica fontsize=12 fontcolor=\"#3d4450\" labelloc=t "
              "labeljust=l pad=0.3 nodesep=0.3 ranksep=0.3 nslimit=20]\n"
              "  node [fontname=Helvetica fontcolor=\"#1c2128\" shape=box style=\"rounded,filled\" "
              "margin=\"0.14,0.07\"]\n"
              "  edge [fontname=Helvetica fontsize=9 fontcolor=\"#5b6370\" arrowsize=0.7]\n",
              file);

        int r = write_caption(file, profile, &graph);
        if (r < 0)
                return error_no_memory(err);

        for (size_t i = 0; i < graph.nodes.count; i++) {
                r = write_node(file, profile, graph.nodes.items[i], i);
                if (r < 0)
                        return error_no_memory(err);
        }
        vector_foreach(edge, &graph.edges)
                write_edge(file, profile, edge);
        fputs("}\n", file);
        return 0;
}
