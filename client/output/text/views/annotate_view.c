#include "client/output/text/views/annotate_view.h"

#include "client/output/text/assembly_table.h"
#include "client/output/text/cost_row.h"
#include "client/output/text/count_cells.h"
#include "client/output/text/heading.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/views/function_names.h"

enum {
        MOST_RUN_LINES = 3
};

static void add_line(struct table_data *table, const struct profile *profile,
                     const struct annotated_code *code, const struct annotated_line *line)
{
        const struct session *session = profile->session;
        struct cost_row costs = { .profile = profile, .self = &line->self, .total = &line->total };

        table_add_row(table);
        table_put(table, COLUMN("function"),
                  cell_text(session->functions.items[code->function_id].name));
        table_put(table, COLUMN("module"), cell_text(code->module->label));
        table_put(table, COLUMN("file"), cell_text(session->files.items[line->file_id].path));
        cost_row_put_samples(table, &costs, COST_SELF);
        cost_row_put_samples(table, &costs, COST_TOTAL);
        cost_row_put_amount(table, &costs, COST_SELF, /* is_shown= */ false);
        cost_row_put_listed(table, &costs);
        table_put_executions(table, line->count ? line->executions : NOT_MEASURED,
                             line->is_lower_bound);
        if (session->counts.lines.count)
                table_put_branches(table, session, line->count);
        table_put(table, COLUMN("line", "line", SHOW_NUMBER),
                  line->line ? cell_integer(line->line) : CELL_NONE);
        table_put(table, COLUMN("source", "source", SHOW_SOURCE), cell_text(line->text));
        cost_row_put_values(table, &costs);
        table_put(table, COLUMN("language"), cell_text(code->module->traits->language));
}

static void write_caption(const struct profile *profile, const struct annotated_code *code,
                          const struct annotated_line *first, bool has_text,
                          const struct terminal *terminal)
{
        const struct session *session = profile->session;
        const struct file_row *file = &session->files.items[first->file_id];

        if (!first->file_id) {
                bool is_file = code->module->traits->is_file;
                terminal_line(
                        terminal, STYLE_DIM, "code without line information%s",
                        is_file ? "; add debug files with `hotline symbolize`, or build it with -g"
                                : "");
                return;
        }

        bool is_link = terminal_begin_link(terminal, file->guessed_path ?: file->path);
        terminal_line(terminal, STYLE_DIM, "%s", file->path);
        if (is_link)
                terminal_end_link(terminal);

        if (file->guessed_path)
                terminal_line(terminal, STYLE_DIM,
                              "note: its text was taken from %s; if that is another file, `hotline "
                              "symbolize --source-dir DIR` replaces it",
                              file->guessed_path);
        if (file->is_newer)
                terminal_line(terminal, STYLE_WARM,
                              "note: this file is newer than the %s, so its lines may not match",
                              code->module->traits->is_script ? "process" : "binary");
        if (!has_text)
                terminal_line(terminal, STYLE_DIM, "note: the session has no text of these lines%s",
                              session->row.stores_source
                                      ? "; `hotline symbolize --source-dir DIR` adds it"
                                      : " (--no-source)");
}

static void write_counts(const struct profile *profile, const struct annotated_code *code,
                         const struct terminal *terminal)
{
        const struct function_count *count = counted_function(profile, code->function_id);
        const struct annotated_line *most_run[MOST_RUN_LINES];
        size_t found = annotation_most_run(&code->annotation, most_run, MOST_RUN_LINES), used = 0;
        char list[MOST_RUN_LINES * 128];

        if (count->calls != NOT_MEASURED)
                terminal_line(terminal, STYLE_PLAIN, "calls: %s%s",
                              counted_is_lower_bound(count) ? "≥" : "",
                              format_integer(count->calls).text);

        for (size_t i = 0; i < found; i++) {
                const char *path = profile->session->files.items[most_run[i]->file_id].path ?: "";
                used += snprintf(list + used, sizeof(list) - used, "%s%.60s:%u (%s)", i ? ", " : "",
                                 text_basename(path), most_run[i]->line,
                                 format_integer(most_run[i]->executions).text);
        }
        if (found)
                terminal_line(terminal, STYLE_PLAIN, "most run: %s", list);

        bool has_branches = false;
        vector_foreach(line, &code->annotation.lines)
                has_branches |= line->count && line->count->branch_count > 0;
        if (has_branches)
                terminal_line(terminal, STYLE_DIM,
                              "`jumps` is how often the machine's branch jumped; that of an `if` "
                              "mostly jumps when its condition is false");
}

/* `lines` are all of one file. */
static int write_file(const struct profile *profile, const struct annotated_code *code,
                      const struct annotated_line *lines, size_t count,
                      const struct terminal *terminal)
{
        _cleanup_(table_free) struct table_data table = { .hides_zeroes = true };
        const struct annotated_line gap = { .text = "..." };
        bool has_text = false;

        vector_foreach(line, &code->annotation.lines)
                table.full_bar = MAX(profile_percent(profile, &line->total), table.full_bar);

        for (size_t i = 0; i < count; i++) {
                if (has_text && lines[i].line > lines[i - 1].line + 1)
                        add_line(&table, profile, code, &gap);
                add_line(&table, profile, code, &lines[i]);
                has_text |= lines[i].text != NULL;
        }

        write_caption(profile, code, &lines[0], has_text, terminal);
        int r = table_write_text(&table, terminal);
        fputc('\n', terminal->file);
        return r;
}

/* A function can have lines in several files, and each file gets a table. */
static int write_source(const struct profile *profile, const struct annotated_code *code,
                        const struct terminal *terminal)
{
        const struct annotation *annotation = &code->annotation;
        const struct annotated_line *lines = annotation->lines.items;

        terminal_line(
                terminal, STYLE_BOLD, "%s in %s: %s self",
                code->function_id
                        ? name_as_shown(profile,
                                        profile->session->functions.items[code->function_id].name)
                        : "lines",
                code->module->label,
                format_percent(profile_percent(profile, &annotation->self)).text);
        write_counts(profile, code, terminal);

        for (size_t first = 0, end = 0; first < annotation->lines.count; first = end) {
                while (end < annotation->lines.count && lines[end].file_id == lines[first].file_id)
                        end++;

                int r = write_file(profile, code, &lines[first], end - first, terminal);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int write_lines_as_text(const struct annotate_view *view, const struct terminal *terminal)
{
        bool has_lines = false;

        heading_write(view->profile, terminal);
        vector_foreach(code, view->codes) {
                if (code->annotation.lines.count == 0)
                        continue;

                int r = write_source(view->profile, code, terminal);
                if (r < 0)
                        return r;

                has_lines = true;
        }
        if (!has_lines)
                terminal_line(terminal, STYLE_PLAIN, "no line of it was sampled");
        return 0;
}

int annotate_view_write_lines(const struct annotate_view *view, enum output_format format,
                              const struct terminal *terminal)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        if (format == OUTPUT_TEXT)
                return write_lines_as_text(view, terminal);

        vector_foreach(code, view->codes)
                vector_foreach(line, &code->annotation.lines)
                        add_line(&table, view->profile, code, line);
        if (format != OUTPUT_JSON)
                return view_write(view->profile, &table, format, terminal);

        return json_write(json_pack("{so so}", "session", heading_to_json(view->profile), "rows",
                                    branches_to_json(table_to_json(&table))),
                          terminal->file);
}

static struct assembly_view assembly_view_of(const struct annotate_view *view,
                                             const struct annotated_code *code)
{
        return (struct assembly_view){
                .profile = view->profile,
                .source = view->source,
                .assembly = &code->assembly,
        };
}

static int write_listing(const struct annotate_view *view, const struct annotated_code *code,
                         const struct terminal *terminal)
{
        const struct session *session = view->profile->session;
        struct assembly_view assembly = assembly_view_of(view, code);
        _cleanup_(listing_free) struct listing listing = { 0 };
        _cleanup_vector_ string_vector notes = { 0 };
        _cleanup_(arena_free) struct arena arena = { 0 };

        int r = listing_fill(&listing, &assembly);
        if (r < 0)
                return r;

        r = assembly_notes(&assembly, &arena, &notes);
        if (r < 0)
                return r;

        terminal_line(terminal, STYLE_BOLD, "%s in %s: %s self, with what is inlined into it",
                      code->function_id
                              ? name_as_shown(view->profile,
                                              session->functions.items[code->function_id].name)
                              : session->files.items[code->file_id].path,
                      code->module->label,
                      format_percent(profile_percent(view->profile, &code->assembly.self)).text);
        vector_foreach(note, &notes)
                terminal_line(terminal, STYLE_DIM, "note: %s", *note);
        r = listing_write(&listing, terminal);
        fputc('\n', terminal->file);
        return r;
}

static int write_assembly_as_text(const struct annotate_view *view, const struct terminal *terminal)
{
        bool has_instructions = false;

        heading_write(view->profile, terminal);
        vector_foreach(code, view->codes) {
                if (code->assembly.parts.count == 0)
                        continue;

                int r = write_listing(view, code, terminal);
                if (r < 0)
                        return r;

                has_instructions = true;
        }
        if (!has_instructions)
                terminal_line(terminal, STYLE_PLAIN, "no instruction of it was sampled");
        return 0;
}

int annotate_view_write_assembly(const struct annotate_view *view, enum output_format format,
                                 const struct terminal *terminal)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        if (format == OUTPUT_TEXT)
                return write_assembly_as_text(view, terminal);

        vector_foreach(code, view->codes) {
                struct assembly_view assembly = assembly_view_of(view, code);
                assembly_table_add(&table, &assembly);
        }
        return view_write(view->profile, &table, format, terminal);
}
