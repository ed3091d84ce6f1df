#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/assembly_table.h"
#include "client/output/text/count_cells.h"
#include "client/output/text/heading.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/views/annotation.h"

enum {
        MOST_RUN_LINES = 3
};

/* One function, or one file of one module. */
struct subject {
        uint32_t function_id;
        uint32_t file_id;
};

static const struct module *module_of(const struct session *session, struct subject subject)
{
        if (subject.function_id)
                return session_module(session, subject.function_id);
        return &session->modules
                        .items[session->module_of_binary
                                       .items[session->files.items[subject.file_id].binary_id]];
}

static void add_line(struct table_data *table, const struct profile *profile,
                     struct subject subject, const struct annotated_line *line)
{
        const struct session *session = profile->session;
        struct cell self = cell_real(profile_percent(profile, &line->self));

        table_add_row(table);
        table_put(table, COLUMN("function"),
                  cell_text(session->functions.items[subject.function_id].name));
        table_put(table, COLUMN("module"), cell_text(module_of(session, subject)->label));
        table_put(table, COLUMN("file"), cell_text(session->files.items[line->file_id].path));
        table_put(table, COLUMN("self_samples"), cell_integer(line->self.samples));
        table_put(table, COLUMN("total_samples"), cell_integer(line->total.samples));
        table_put(table, COLUMN("self_s"), cell_real(profile_seconds(profile, &line->self)));
        table_put(table, COLUMN("self_pct", "self", SHOW_PERCENT), self);
        table_put(table, COLUMN(NULL, "", SHOW_BAR), self);
        table_put(table, COLUMN("total_pct", "total", SHOW_PERCENT),
                  cell_real(profile_percent(profile, &line->total)));
        table_put_counters(table, profile, &line->self);
        table_put_executions(table, line->count ? line->executions : NOT_MEASURED,
                             line->is_lower_bound);
        if (session->counts.lines.count)
                table_put_branches(table, session, line->count);
        table_put(table, COLUMN("line", "line", SHOW_NUMBER),
                  line->line ? cell_integer(line->line) : CELL_NONE);
        table_put(table, COLUMN("source", "source", SHOW_SOURCE), cell_text(line->text));
}

static void write_caption(const struct profile *profile, struct subject subject,
                          const struct annotated_line *first, bool has_text,
                          const struct terminal *terminal)
{
        const struct session *session = profile->session;
        const struct file_row *file = &session->files.items[first->file_id];

        if (!first->file_id) {
                terminal_line(terminal, STYLE_DIM, "code without line information%s",
                              !text_equal(module_of(session, subject)->binary->kind, "elf")
                                      ? ""
                                      : "; add debug files with `hotline symbolize`, or build it "
                                        "with -g");
                return;
        }

        terminal_line(terminal, STYLE_DIM, "%s", file->path);
        if (file->is_newer)
                terminal_line(
                        terminal, STYLE_WARM,
                        "note: this file is newer than the binary, so its lines may not match");
        if (!has_text)
                terminal_line(terminal, STYLE_DIM, "note: the session has no text of these lines%s",
                              session->row.stores_source ? "" : " (--no-source)");
}

static void write_counts(const struct profile *profile, struct subject subject,
                         const struct annotation *annotation, const struct terminal *terminal)
{
        const struct function_count *count = counted_function(profile, subject.function_id);
        const struct annotated_line *most_run[MOST_RUN_LINES];
        size_t found = annotation_most_run(annotation, most_run, MOST_RUN_LINES), used = 0;
        char list[MOST_RUN_LINES * 128];

        if (count->calls != NOT_MEASURED)
                terminal_line(terminal, STYLE_PLAIN, "calls: %s%s",
                              counted_is_lower_bound(count) ? "≥" : "",
                              format_integer(count->calls).text);

        for (size_t i = 0; i < found; i++)
                used += snprintf(
                        list + used, sizeof(list) - used, "%s%.60s:%u (%s)", i ? ", " : "",
                        text_basename(profile->session->files.items[most_run[i]->file_id].path
                                              ?: ""),
                        most_run[i]->line, format_integer(most_run[i]->executions).text);
        if (found)
                terminal_line(terminal, STYLE_PLAIN, "most run: %s", list);
}

/* A function can have lines in several files, and each gets a table. */
static int write_text(const struct profile *profile, struct subject subject,
                      const struct annotation *annotation, const struct terminal *terminal)
{
        const struct session *session = profile->session;
        const struct annotated_line *lines = annotation->lines.items;
        int r = 0;

        terminal_line(terminal, STYLE_BOLD, "%s in %s: %s self",
                      subject.function_id ? session->functions.items[subject.function_id].name
                                          : "lines",
                      module_of(session, subject)->label,
                      format_percent(profile_percent(profile, &annotation->self)).text);
        write_counts(profile, subject, annotation, terminal);

        for (size_t first = 0, end; first < annotation->lines.count && r == 0; first = end) {
                _cleanup_(table_free) struct table_data table = { .hides_zeroes = true };
                bool has_text = false;

                for (end = first;
                     end < annotation->lines.count && lines[end].file_id == lines[first].file_id;
                     end++) {
                        if (has_text && lines[end].line > lines[end - 1].line + 1)
                                add_line(&table, profile, subject,
                                         &(struct annotated_line){ .text = "..." });
                        add_line(&table, profile, subject, &lines[end]);
                        has_text |= lines[end].text != NULL;
                }

                write_caption(profile, subject, &lines[first], has_text, terminal);
                r = table_write_text(&table, terminal);
                fputc('\n', terminal->file);
        }
        return r;
}

static int write_listing(const struct assembly_view *view, struct subject subject,
                         const struct terminal *terminal)
{
        const struct session *session = view->profile->session;
        _cleanup_(listing_free) struct listing listing = { 0 };
        _cleanup_vector_ string_vector notes = { 0 };

        int r = listing_fill(&listing, view) ?: assembly_notes(view, &notes);
        if (r < 0)
                return r;

        terminal_line(terminal, STYLE_BOLD, "%s in %s: %s self, with what is inlined into it",
                      subject.function_id ? session->functions.items[subject.function_id].name
                                          : session->files.items[subject.file_id].path,
                      module_of(session, subject)->label,
                      format_percent(profile_percent(view->profile, &view->assembly->self)).text);
        vector_foreach(note, &notes)
                terminal_line(terminal, STYLE_DIM, "note: %s", *note);
        r = listing_write(&listing, terminal);
        fputc('\n', terminal->file);
        return r;
}

static size_t count_subjects(const struct lookup *lookup)
{
        return lookup->function_ids.count ?: lookup->file_ids.count;
}

static struct subject subject_at(const struct lookup *lookup, size_t index)
{
        return lookup->function_ids.count
                       ? (struct subject){ .function_id = lookup->function_ids.items[index] }
                       : (struct subject){ .file_id = lookup->file_ids.items[index] };
}

typedef VECTOR(struct assembly) assembly_vector;

static void assemblies_free(assembly_vector *assemblies)
{
        vector_foreach(assembly, assemblies)
                assembly_free(assembly);
        vector_free(assemblies);
}

static int write_assemblies(const struct profile *profile, const struct source *source,
                            const struct lookup *lookup, enum output_format format,
                            struct error *err)
{
        _cleanup_(assemblies_free) assembly_vector assemblies = { 0 };
        _cleanup_(table_free) struct table_data table = { 0 };

        int r = vector_extend_to(&assemblies, count_subjects(lookup));
        for (size_t i = 0; i < assemblies.count && r == 0; i++)
                r = assembly_build(profile, subject_at(lookup, i).function_id,
                                   subject_at(lookup, i).file_id, &assemblies.items[i], err);
        if (r < 0)
                return r;

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        size_t parts = 0;
        if (format == OUTPUT_TEXT)
                heading_write(profile, &terminal);

        for (size_t i = 0; i < assemblies.count && r == 0; i++) {
                struct assembly_view view = { profile, source, &assemblies.items[i] };

                parts += view.assembly->parts.count;
                if (format != OUTPUT_TEXT)
                        assembly_table_add(&table, &view);
                else if (view.assembly->parts.count > 0)
                        r = write_listing(&view, subject_at(lookup, i), &terminal);
        }

        if (format == OUTPUT_TEXT && parts == 0)
                terminal_line(&terminal, STYLE_PLAIN, "no instruction of it was sampled");
        return r < 0 || format == OUTPUT_TEXT ? r : view_write(profile, &table, format, &terminal);
}

static int write_all(const struct profile *profile, const struct source *source,
                     const struct lookup *lookup, enum output_format format)
{
        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        _cleanup_(table_free) struct table_data table = { 0 };
        int r = 0;

        if (format == OUTPUT_TEXT)
                heading_write(profile, &terminal);

        for (size_t i = 0; i < count_subjects(lookup) && r == 0; i++) {
                struct subject subject = subject_at(lookup, i);
                _cleanup_(annotation_free) struct annotation annotation = { 0 };

                r = annotation_build(profile, source, subject.function_id, subject.file_id,
                                     &annotation);
                if (r == 0 && format == OUTPUT_TEXT && annotation.lines.count > 0)
                        r = write_text(profile, subject, &annotation, &terminal);
                vector_foreach(line, &annotation.lines)
                        add_line(&table, profile, subject, line);
        }

        if (r == 0 && format == OUTPUT_TEXT && table.row_count == 0)
                terminal_line(&terminal, STYLE_PLAIN, "no line of it was sampled");
        if (r == 0 && format == OUTPUT_JSON)
                return json_write(json_pack("{so so}", "session", heading_to_json(profile), "rows",
                                            branches_to_json(table_to_json(&table))),
                                  terminal.file);
        return r < 0 || format == OUTPUT_TEXT ? r : view_write(profile, &table, format, &terminal);
}

static int run_annotate(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = {
                .selection.needs = NEEDS_SOURCE | (arguments_get(arguments, "asm") ? NEEDS_CODE : 0)
        };
        _cleanup_(source_free) struct source source = { 0 };
        _cleanup_(lookup_free) struct lookup lookup = { 0 };
        enum output_format format = arguments_get_format(arguments);

        int r = reading_open(&reading, arguments, NULL, err);
        if (r == 0)
                r = reading_look_up(&reading, arguments->operands[0], LOOKUP_FUNCTIONS_AND_FILES,
                                    &lookup, err);
        if (r == 0)
                r = source_load(&source, reading.session, err);
        if (r == 0 && arguments_get(arguments, "asm"))
                return write_assemblies(reading.profile, &source, &lookup, format, err);
        return r ?: write_all(reading.profile, &source, &lookup, format);
}

static const struct option_spec options[] = {
        { .name = "asm", .help = "show the instructions too, with the cost of each" },
        { 0 },
};

const struct command annotate_command = {
        .name = "annotate",
        .operands = "FUNCTION|FILE",
        .operand_kind = VALUE_FILE,
        .summary = "Show source text, with the cost of each line",
        .details =
                "FUNCTION is an exact name, else a name without its namespace or module, else a\n"
                "regular expression. The text comes from the session, and not from today's files.\n"
                "\n"
                "Examples:\n"
                "  hotline annotate hit_ball\n"
                "  hotline annotate hit_ball --asm\n"
                "  hotline annotate vec.h\n"
                "  hotline annotate 'parse_.*line' -s before --format csv\n",
        .options = { options, selection_options, format_options, filter_options },
        .fewest_operands = 1,
        .most_operands = 1,
        .run = run_annotate,
};
