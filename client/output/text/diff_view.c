#include <assert.h>

#include "client/output/text/diff_view.h"

#include "client/output/text/heading.h"
#include "client/output/text/path_diff_view.h"
#include "lib/base/text.h"

static struct number_text format_change(const struct diff *diff, const struct diff_row *row)
{
        double change = diff_change(row);
        struct number_text out;
        const char *sign = "";

        if (change != 0)
                sign = change > 0 ? "+" : "-";
        snprintf(out.text, sizeof(out.text), "%s%.32s", sign,
                 comparison_format(&diff->comparison, fabs(change)).text);
        return out;
}

static double change_percent(const struct diff_row *row)
{
        return row->amounts[BEFORE] > 0 ? 100 * diff_change(row) / row->amounts[BEFORE] : NAN;
}

static struct number_text format_growth(const struct diff_row *row)
{
        struct number_text out = { "" };

        if (diff_change(row) == 0)
                return out;
        if (row->amounts[BEFORE] > 0 && row->amounts[AFTER] > 0)
                snprintf(out.text, sizeof(out.text), "%+.*f%%", fabs(change_percent(row)) < 9.95,
                         change_percent(row));
        else
                text_copy(out.text, sizeof(out.text), diff_change(row) > 0 ? "new" : "gone");
        return out;
}

static void put_side(struct table_data *table, const struct diff *diff, const struct diff_row *row,
                     enum side side)
{
        static const struct {
                const char *title, *seconds, *percent, *samples, *events;
        } names[] = {
                [BEFORE] = { .title = "before",
                             .seconds = "before_s",
                             .percent = "before_pct",
                             .samples = "before_samples",
                             .events = "before_events" },
                [AFTER] = { .title = "after",
                            .seconds = "after_s",
                            .percent = "after_pct",
                            .samples = "after_samples",
                            .events = "after_events" },
        };
        const struct profile *profile = diff->profiles[side];
        const struct cost *cost = &row->costs[side];
        bool is_timed = diff->comparison.unit == UNIT_SECONDS && !diff->is_normalized;

        table_put(table, TEXT_COLUMN(names[side].title, SHOW_NUMBER),
                  table_format(table, "%s",
                               comparison_format(&diff->comparison, row->amounts[side]).text));
        table_put(table, COLUMN(names[side].seconds),
                  cell_real(is_timed ? row->amounts[side] : profile_seconds(profile, cost)));
        table_put(table, COLUMN(names[side].percent), cell_real(profile_percent(profile, cost)));
        table_put(table, COLUMN(names[side].samples), cell_integer(cost->samples));
        table_put(table, COLUMN(names[side].events), cell_integer(cost->weight));
}

static void put_amounts(struct table_data *table, const struct diff *diff,
                        const struct diff_row *row)
{
        put_side(table, diff, row, BEFORE);
        put_side(table, diff, row, AFTER);
        table_put(table, TEXT_COLUMN("change", SHOW_NUMBER),
                  table_format(table, "%s", format_change(diff, row).text));
        table_put(table, TEXT_COLUMN("", SHOW_NUMBER),
                  table_format(table, "%s", format_growth(row).text));
        table_put(table, COLUMN("change_pct"), cell_real(change_percent(row)));
        table_put(table, COLUMN("significant"), cell_boolean(row->is_significant));
}

/* In the measure's own unit. */
static void put_values(struct table_data *table, const struct diff *diff,
                       const struct diff_row *row)
{
        double before = measure_value(&diff->profiles[BEFORE]->measure, row->costs[BEFORE].weight);
        double after = measure_value(&diff->profiles[AFTER]->measure, row->costs[AFTER].weight);

        table_put(table, COLUMN("before_value"), cell_real(before * diff->comparison.before_scale));
        table_put(table, COLUMN("after_value"), cell_real(after));
}

static struct cell line_cell(const struct location_row *location)
{
        return location && location->line ? cell_integer(location->line) : CELL_NONE;
}

static void put_line(struct table_data *table, const struct diff *diff, const struct diff_row *row)
{
        enum side side = row->locations[AFTER] ? AFTER : BEFORE;
        const struct location_row *location = row->locations[side] ?: &(struct location_row){ 0 },
                                  *early = row->locations[BEFORE];
        const char *path = diff->profiles[side]->session->files.items[location->file_id].path;
        struct cell place = CELL_NONE;

        if (path && early && early->line != location->line)
                place = table_format(table, "%s:%u→%u", text_basename(path), early->line,
                                     location->line);
        else if (path)
                place = table_format(table, "%s:%u", text_basename(path), location->line);

        table_put(table, COLUMN("file"), cell_text(path));
        table_put(table, COLUMN("line"), line_cell(location));
        table_put(table, COLUMN("before_line"), line_cell(early));
        table_put(table, COLUMN("after_line"), line_cell(row->locations[AFTER]));
        table_put(table, TEXT_COLUMN("line", SHOW_NAME), place);
        table_put(table, COLUMN("source", "source", SHOW_SOURCE), cell_text(row->source));
}

static enum style style_of(const struct diff_row *row)
{
        if (!row->is_significant)
                return STYLE_DIM;
        return diff_change(row) > 0 ? STYLE_HOT : STYLE_GOOD;
}

static void fill_rows(struct table_data *table, const struct diff *diff, size_t count)
{
        assert(count <= diff->rows.count);

        for (size_t i = 0; i < MAX(count, 1); i++) {
                const struct diff_row *row = count ? &diff->rows.items[i] : &(struct diff_row){ 0 };

                table_add_row(table);
                table_style_row(table, style_of(row));
                put_amounts(table, diff, row);
                table_put(table,
                          TEXT_COLUMN(count > diff->significant_count ? "significant" : NULL,
                                      SHOW_TEXT),
                          cell_boolean(row->is_significant));
                table_put_function(table, row->function, row->is_inlined);
                table_put(table, COLUMN("module", "module", SHOW_NAME), cell_text(row->module));
                if (diff->by == BY_LINE)
                        put_line(table, diff, row);
                table_put(table, COLUMN("language"), cell_text(row->language));
                put_values(table, diff, row);
        }
        if (count == 0)
                table_clear_rows(table);
}

static int write_text(const struct diff *diff, const struct table_data *table,
                      const struct terminal *terminal)
{
        const struct diff_row *total = &diff->total;

        heading_write_labelled(diff->profiles[BEFORE], "before: ", terminal);
        heading_write_labelled(diff->profiles[AFTER], "after: ", terminal);
        vector_foreach(note, &diff->notes)
                terminal_line(terminal, STYLE_DIM, "note: %s", *note);

        if (diff->path) {
                int r = path_diff_write_text(diff->path, terminal);
                if (r < 0)
                        return r;
        }

        if (total->amounts[BEFORE] != total->amounts[AFTER] || !diff->is_normalized)
                terminal_line(terminal, STYLE_BOLD, "total%s%s: %s before, %s after%s%s%s%s",
                              diff->path ? " " : "",
                              diff->path ? diff->profiles[AFTER]->measure.total_title : "",
                              comparison_format(&diff->comparison, total->amounts[BEFORE]).text,
                              comparison_format(&diff->comparison, total->amounts[AFTER]).text,
                              diff_change(total) != 0 ? " (" : "", format_growth(total).text,
                              diff_change(total) != 0 ? ")" : "",
                              total->is_significant ? "" : ", within noise");
        if (diff->significant_count == 0)
                terminal_line(terminal, STYLE_PLAIN, "no %s changed significantly",
                              diff->by == BY_LINE ? "line" : "function");
        if (table->row_count)
                fputc('\n', terminal->file);
        return table_write_text(table, terminal);
}

static int write_json(const struct diff *diff, const struct table_data *table, FILE *file)
{
        _cleanup_(table_free) struct table_data total = { 0 };
        json_t *notes = json_array();

        table_add_row(&total);
        put_amounts(&total, diff, &diff->total);
        put_values(&total, diff, &diff->total);
        vector_foreach(note, &diff->notes)
                json_array_append_new(notes, cell_to_json(cell_text(*note)));

        json_auto_t *totals = table_to_json(&total);
        const struct json_member members[] = {
                { "before", heading_to_json(diff->profiles[BEFORE]) },
                { "after", heading_to_json(diff->profiles[AFTER]) },
                { "normalized", json_boolean(diff->is_normalized) },
                { "before_scale", json_real(diff->comparison.before_scale) },
                { "notes", notes },
                { "total", json_incref(json_array_get(totals, 0)) },
                { "rows", table_to_json(table) },
        };
        json_auto_t *document = json_from_members(members, ARRAY_SIZE(members));

        int r = path_diff_add_to_json(diff->path, document);
        if (r < 0)
                return r;

        return json_write(take_pointer(document), file);
}

int diff_write(const struct diff *diff, size_t count, enum output_format format,
               const struct terminal *terminal)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        fill_rows(&table, diff, count);
        if (format == OUTPUT_TEXT)
                return write_text(diff, &table, terminal);
        if (format == OUTPUT_JSON)
                return write_json(diff, &table, terminal->file);
        return table_write_csv(&table, terminal->file);
}
