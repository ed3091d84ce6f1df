#include <assert.h>

#include "client/output/text/views/diff_view.h"

#include "client/output/text/brief_notes.h"
#include "client/output/text/heading.h"
#include "client/output/text/markdown.h"
#include "client/output/text/views/diff_summary.h"
#include "client/output/text/views/path_diff_view.h"
#include "lib/base/text.h"
#include "query/views/function_names.h"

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
        table_put(
                table, COLUMN(names[side].seconds),
                cell_real(is_timed ? row->amounts[side]
                                   : profile_seconds(profile, cost) / diff->comparison.runs[side]));

        /* A command's wall time is not made of samples. */
        bool has_cost = !diff->is_of_wall_time;
        table_put(table, COLUMN(names[side].percent),
                  has_cost ? cell_real(profile_percent(profile, cost)) : CELL_NONE);
        table_put(table, COLUMN(names[side].samples),
                  has_cost ? cell_integer(cost->samples) : CELL_NONE);
        table_put(table, COLUMN(names[side].events),
                  has_cost ? cell_integer(cost->weight) : CELL_NONE);
}

static void put_amounts(struct table_data *table, const struct diff *diff,
                        const struct diff_row *row)
{
        put_side(table, diff, row, BEFORE);
        put_side(table, diff, row, AFTER);
        table_put(table, TEXT_COLUMN("change", SHOW_NUMBER),
                  table_format(table, "%s", format_change(diff, row).text));
        table_put(table, TEXT_COLUMN("", SHOW_NUMBER),
                  table_format(table, "%s", diff_format_growth(row).text));
        table_put(table, COLUMN("change_pct"), cell_real(diff_change_percent(row)));
        table_put(table, COLUMN("significant"), cell_boolean(row->is_significant));
}

/* In the measure's own unit. */
static double value_of(const struct diff *diff, const struct diff_row *row, enum side side)
{
        const struct comparison *comparison = &diff->comparison;
        const struct measure *measure = &diff->profiles[side]->measure;

        if (diff->is_of_wall_time || (row->is_measured && measure->unit == comparison->unit))
                return row->amounts[side];
        return measure_value(measure, row->costs[side].weight) *
               (side == BEFORE ? comparison->before_scale : 1) / comparison->runs[side];
}

static void put_values(struct table_data *table, const struct diff *diff,
                       const struct diff_row *row)
{
        table_put(table, COLUMN("before_value"), cell_real(value_of(diff, row, BEFORE)));
        table_put(table, COLUMN("after_value"), cell_real(value_of(diff, row, AFTER)));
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

static void put_names(struct table_data *table, const struct diff *diff, const struct diff_row *row)
{
        if (diff->by == BY_SYSCALL) {
                table_put(table, COLUMN("syscall", "system call", SHOW_NAME),
                          cell_text(row->system_call));
                return;
        }

        if (diff->by != BY_MODULE)
                table_put_function(table, row->function, row->is_inlined);
        table_put(table, COLUMN("module", "module", SHOW_NAME), cell_text(row->module));
        if (diff->by == BY_LINE)
                put_line(table, diff, row);
        table_put(table, COLUMN("language"), cell_text(row->language));
}

static enum style style_of(const struct diff_row *row)
{
        if (!row->is_significant)
                return STYLE_DIM;
        return diff_change(row) > 0 ? STYLE_HOT : STYLE_GOOD;
}

/* `names` starts zeroed, and must outlive the table. */
static void fill_rows(struct table_data *table, struct short_names *names, const struct diff *diff,
                      size_t count)
{
        assert(count <= diff->rows.count);

        table->has_full_names = diff->profiles[AFTER]->filter->has_full_names;
        if (name_shorten_both(diff->profiles[BEFORE], diff->profiles[AFTER], names) < 0) {
                table->has_failed = true;
                short_names_free(names);
        }
        table->short_names = names;

        for (size_t i = 0; i < MAX(count, 1); i++) {
                const struct diff_row *row = count ? &diff->rows.items[i] : &(struct diff_row){ 0 };

                table_add_row(table);
                table_style_row(table, style_of(row));
                put_amounts(table, diff, row);
                table_put(table,
                          TEXT_COLUMN(count > diff->significant_count ? "significant" : NULL,
                                      SHOW_TEXT),
                          cell_boolean(row->is_significant));
                put_names(table, diff, row);
                put_values(table, diff, row);
        }
        if (count == 0)
                table_clear_rows(table);
}

struct diff_notes {
        string_vector texts;
        struct arena arena;
};

static void diff_notes_free(struct diff_notes *notes)
{
        vector_free(&notes->texts);
        arena_free(&notes->arena);
}

static bool has_text(const string_vector *texts, const char *text)
{
        vector_foreach(each, texts)
                if (text_equal(*each, text))
                        return true;
        return false;
}

/* A note that both sides have is added once, and any other with the name of its side. */
static int add_notes(struct diff_notes *out, const string_vector *before,
                     const string_vector *after)
{
        vector_foreach(note, before) {
                const char *text = has_text(after, *note)
                                           ? *note
                                           : arena_printf(&out->arena, "before: %s", *note);
                if (!text || vector_push(&out->texts, text) < 0)
                        return -ENOMEM;
        }
        vector_foreach(note, after) {
                if (has_text(before, *note))
                        continue;

                const char *text = arena_printf(&out->arena, "after: %s", *note);
                if (!text || vector_push(&out->texts, text) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int write_headings(const struct diff *diff, bool is_brief, const struct terminal *terminal)
{
        _cleanup_(diff_notes_free) struct diff_notes notes = { 0 };
        const struct profile *before = diff->profiles[BEFORE], *after = diff->profiles[AFTER];

        if (vector_append(&notes.texts, diff->notes.items, diff->notes.count) < 0 ||
            add_notes(&notes, &before->trust.notes, &after->trust.notes) < 0)
                return -ENOMEM;
        if (diff->path && add_notes(&notes, &diff->path->sides[BEFORE].notes,
                                    &diff->path->sides[AFTER].notes) < 0)
                return -ENOMEM;

        heading_write_as(before, (struct heading_style){ .label = "before: ", .notes = NOTES_NONE },
                         terminal);
        heading_write_as(after, (struct heading_style){ .label = "after: ", .notes = NOTES_NONE },
                         terminal);
        if (is_brief)
                brief_notes_write(&notes.texts, terminal);
        else
                brief_notes_write_all(&notes.texts, terminal);
        return 0;
}

/* Leaves the summary empty. */
static int flush_summary(struct diff_summary *summary, const struct terminal *terminal)
{
        vector_foreach(line, &summary->lines)
                terminal_line(terminal, line->style, "%s", line->text);
        summary->lines.count = 0;
        return summary->has_failed ? -ENOMEM : 0;
}

static int write_text(const struct diff *diff, const struct table_data *table,
                      const struct terminal *terminal)
{
        _cleanup_(diff_summary_free) struct diff_summary summary = { 0 };

        int r = write_headings(diff, /* is_brief= */ true, terminal);
        if (r < 0)
                return r;

        diff_summary_add_wall(&summary, diff);
        r = flush_summary(&summary, terminal);
        if (r < 0)
                return r;

        if (diff->path) {
                r = path_diff_write_text(diff->path, table->short_names, terminal);
                if (r < 0)
                        return r;
        }

        diff_summary_add_total(&summary, diff);
        r = flush_summary(&summary, terminal);
        if (r < 0)
                return r;

        if (table->row_count)
                fputc('\n', terminal->file);
        return table_write_text(table, terminal);
}

static json_t *wall_to_json(const struct diff *diff)
{
        const struct diff_row *wall = &diff->wall;
        bool has_runs = diff->profiles[BEFORE]->session->runs.count > 1 ||
                        diff->profiles[AFTER]->session->runs.count > 1;

        /* Sessions of format 1 keep the answer that they were released with. */
        if (!wall->is_measured || !(has_runs || diff->path))
                return json_null();

        const struct json_member members[] = {
                { "before_s", cell_to_json(cell_real(wall->amounts[BEFORE])) },
                { "after_s", cell_to_json(cell_real(wall->amounts[AFTER])) },
                { "change_pct", cell_to_json(cell_real(diff_change_percent(wall))) },
        };

        return json_from_members(members, ARRAY_SIZE(members));
}

/* Without --threads no profile can be of wall time, so the side's own is of another measure. */
static json_t *side_to_json(const struct diff *diff, enum side side)
{
        json_auto_t *heading = heading_to_json(diff->profiles[side]);
        if (!diff->is_of_wall_time)
                return take_pointer(heading);

        json_t *measure = json_pack("{ss s{ss ss}}", "time_kind", "wall", "measure", "name", "wall",
                                    "unit", amount_unit_name(UNIT_SECONDS));
        return json_object_update_new(heading, measure) < 0 ? NULL : take_pointer(heading);
}

static int write_json(const struct diff *diff, const struct table_data *table, FILE *file)
{
        _cleanup_(table_free) struct table_data total = { 0 };
        json_t *notes = json_array();

        table_add_row(&total);
        put_amounts(&total, diff, &diff->total);
        put_values(&total, diff, &diff->total);
        table_put(&total, COLUMN("measured"), cell_boolean(diff->total.is_measured));
        vector_foreach(note, &diff->notes)
                json_array_append_new(notes, cell_to_json(cell_text(*note)));

        json_auto_t *totals = table_to_json(&total);
        const struct json_member members[] = {
                { "before", side_to_json(diff, BEFORE) },
                { "after", side_to_json(diff, AFTER) },
                { "normalized", json_boolean(diff->is_normalized) },
                { "before_scale", json_real(diff->comparison.before_scale) },
                { "before_runs", json_integer(diff->comparison.runs[BEFORE]) },
                { "after_runs", json_integer(diff->comparison.runs[AFTER]) },
                { "resolution_pct", cell_to_json(cell_real(diff->resolution_pct)) },
                { "notes", notes },
                { "total", json_incref(json_array_get(totals, 0)) },
                { "rows", table_to_json(table) },
                { "wall", wall_to_json(diff) },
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
        _cleanup_(short_names_free) struct short_names names = { 0 };
        _cleanup_(table_free) struct table_data table = { 0 };

        fill_rows(&table, &names, diff, count);
        if (format == OUTPUT_TEXT)
                return write_text(diff, &table, terminal);
        if (format == OUTPUT_JSON)
                return write_json(diff, &table, terminal->file);
        return table_write_csv(&table, terminal->file);
}

/* The sessions' headings and their critical paths, as they are in text, folded away. */
static int write_details(const struct diff *diff, const struct short_names *names, FILE *file)
{
        _cleanup_free_ char *lines = NULL;
        size_t size;
        struct terminal terminal = { .file = open_memstream(&lines, &size) };
        if (!terminal.file)
                return -ENOMEM;

        int r = write_headings(diff, /* is_brief= */ false, &terminal);
        if (r == 0 && diff->path)
                r = path_diff_write_text(diff->path, names, &terminal);
        if (fclose(terminal.file) != 0 || r < 0)
                return -ENOMEM;

        fputs("\n<details><summary>Sessions</summary>\n\n", file);
        markdown_write_block(file, lines);
        fputs("\n</details>\n", file);
        return 0;
}

static int write_markdown_line(const struct summary_line *line, FILE *file)
{
        _cleanup_free_ char *name = strndup(line->text, line->name_length);

        fputs(line->style == STYLE_WARM ? "- **Warning:** " : "- ", file);
        if (!name || (name[0] && markdown_write_code(file, name) < 0) ||
            markdown_write_text(file, line->text + line->name_length) < 0)
                return -ENOMEM;

        fputc('\n', file);
        return 0;
}

int diff_write_markdown(const struct diff *diff, size_t count, const struct diff_gate *gate,
                        FILE *file)
{
        _cleanup_(diff_summary_free) struct diff_summary summary = { 0 };
        _cleanup_(short_names_free) struct short_names names = { 0 };
        _cleanup_(table_free) struct table_data table = { 0 };

        fputs("### hotline diff", file);
        if (gate) {
                fprintf(file, ": %s `--fail-above %g`",
                        gate->verdict == DIFF_GATE_PASSED ? "passed" : "failed",
                        gate->allowed_percent);
                diff_summary_add_gate(&summary, diff, gate);
        }
        fputs("\n\n", file);

        diff_summary_add_wall(&summary, diff);
        diff_summary_add_total(&summary, diff);
        if (summary.has_failed)
                return -ENOMEM;

        vector_foreach(line, &summary.lines)
                if (write_markdown_line(line, file) < 0)
                        return -ENOMEM;

        fill_rows(&table, &names, diff, count);
        fputs(count ? "\n" : "", file);
        int r = markdown_write_table(file, &table);
        if (r < 0)
                return r;

        return write_details(diff, &names, file);
}
