#include "client/output/text/assembly_table.h"

#include <assert.h>
#include <inttypes.h>

#include "client/output/text/cost_row.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/views/function_names.h"

enum {
        ROWS_AROUND = 3,
        MOST_BRACKETS = 6,
        INSTRUCTION_WIDTH = 44
};

struct gutter {
        char text[MOST_BRACKETS * sizeof("│")];
};

static const char *name_of(const struct assembly_view *view, uint32_t function_id)
{
        return view->profile->session->functions.items[function_id].name;
}

static const char *shown_name_of(const struct assembly_view *view, uint32_t function_id)
{
        return name_as_shown(view->profile, name_of(view, function_id));
}

/* A session never holds the kernel's addresses. */
static struct cell address_cell(struct table_data *table, const struct assembly_view *view,
                                const struct assembly_part *part, uint64_t address)
{
        bool is_kernel =
                session_module(view->profile->session, part->function_id)->traits->is_kernel;

        return table_format(table, "%s0x%" PRIx64, is_kernel ? "+" : "", address);
}

static struct cell bytes_cell(struct table_data *table, const struct assembly_row *row)
{
        char text[2 * UINT8_MAX + 1] = "";

        for (size_t i = 0; i < row->instruction.length; i++)
                sprintf(text + 2 * i, "%02x", row->bytes[i]);
        return row->bytes ? table_format(table, "%s", text) : CELL_NONE;
}

static void add_record(struct table_data *table, const struct assembly_view *view,
                       const struct assembly_part *part, const struct assembly_row *row)
{
        static const char *const kinds[] = {
                [INSTRUCTION_OTHER] = "other",    [INSTRUCTION_CALL] = "call",
                [INSTRUCTION_JUMP] = "jump",      [INSTRUCTION_CONDITIONAL] = "conditional",
                [INSTRUCTION_RETURN] = "return",  [INSTRUCTION_TRAP] = "trap",
                [INSTRUCTION_UNKNOWN] = "unknown"
        };
        const struct profile *profile = view->profile;
        const struct session *session = profile->session;
        const struct assembly_loop *loop = &view->assembly->loops.items[row->loop];
        struct location_row location = assembly_location(profile, row);

        table_add_row(table);
        table_put(table, COLUMN("address"),
                  address_cell(table, view, part, row->instruction.address));
        table_put(table, COLUMN("bytes"), bytes_cell(table, row));
        table_put(table, COLUMN("instruction"), cell_text(row->text));
        table_put(table, COLUMN("kind"),
                  cell_text(row->text ? kinds[row->instruction.kind] : NULL));
        table_put(table, COLUMN("target"),
                  row->instruction.has_target
                          ? address_cell(table, view, part, row->instruction.target)
                          : CELL_NONE);
        table_put(table, COLUMN("target_function"),
                  cell_text(name_of(view, row->target_function_id)));
        table_put(table, COLUMN("loop"),
                  row->loop
                          ? address_cell(table, view, part,
                                         view->assembly->rows.items[loop->head].instruction.address)
                          : CELL_NONE);
        table_put(table, COLUMN("loop_depth"), row->text ? cell_integer(loop->depth) : CELL_NONE);
        table_put(table, COLUMN("function"), cell_text(name_of(view, part->function_id)));
        table_put(table, COLUMN("inlined_function"),
                  cell_text(location.is_inlined ? name_of(view, location.function_id) : NULL));
        table_put(table, COLUMN("module"),
                  cell_text(session_module(session, part->function_id)->label));
        table_put(table, COLUMN("file"), cell_text(session->files.items[location.file_id].path));
        table_put(table, COLUMN("line"), location.line ? cell_integer(location.line) : CELL_NONE);
        table_put(table, COLUMN("source"),
                  cell_text(source_line(view->source, location.file_id, location.line)));

        struct cost_row costs = { .profile = profile,
                                  .self = &row->self,
                                  .total = &row->total,
                                  .function_id = part->function_id };
        cost_row_put_samples(table, &costs, COST_SELF);
        cost_row_put_samples(table, &costs, COST_TOTAL);
        cost_row_put_amount(table, &costs, COST_SELF, /* is_shown= */ false);
        cost_row_put_percent(table, &costs, COST_SELF, /* title= */ NULL);
        cost_row_put_percent(table, &costs, COST_TOTAL, /* title= */ NULL);
        cost_row_put_ratio(table, &costs, COST_SELF);
        cost_row_put_values(table, &costs);
        cost_row_put_language(table, &costs);
}

void assembly_table_add(struct table_data *table, const struct assembly_view *view)
{
        const struct assembly_row *rows = view->assembly->rows.items;

        vector_foreach(part, &view->assembly->parts)
                for (uint32_t i = part->first_row; i < part->end_row; i++)
                        if (rows[i].is_subject)
                                add_record(table, view, part, &rows[i]);
}

/* The loop at `depth` that holds a row, or 0. The index may lie outside the part. */
static uint32_t loop_at(const struct assembly *assembly, const struct assembly_part *part,
                        uint32_t index, uint32_t depth)
{
        uint32_t loop = index >= part->first_row && index < part->end_row
                                ? assembly->rows.items[index].loop
                                : 0;

        while (assembly->loops.items[loop].depth > depth)
                loop = assembly->loops.items[loop].parent;
        return assembly->loops.items[loop].depth == depth ? loop : 0;
}

/* The brackets of the loops that hold a row. With `is_above`, those for a line of source text that
 * stands before the row. */
static struct gutter draw_gutter(const struct assembly *assembly, const struct assembly_part *part,
                                 uint32_t index, bool is_above)
{
        static const char *const marks[2][2] = { { "╶", "└" }, { "┌", "│" } };
        struct gutter gutter = { "" };
        char *end = gutter.text;

        for (uint32_t depth = 1; depth <= MOST_BRACKETS; depth++) {
                uint32_t loop = loop_at(assembly, part, index, depth);
                bool goes_up = loop_at(assembly, part, index - 1, depth) == loop,
                     goes_down = loop_at(assembly, part, index + 1, depth) == loop;

                if (loop && (goes_up || !is_above))
                        end = stpcpy(end, marks[goes_down || is_above][goes_up]);
        }
        return gutter;
}

static void add_line(struct listing *out, const struct assembly_view *view,
                     struct listing_row shown, struct cell address, struct gutter gutter,
                     struct cell text)
{
        const struct assembly_row *row = shown.instruction ?: &(struct assembly_row){ 0 };
        struct table_data *table = &out->table;
        struct cost_row costs = { .profile = view->profile,
                                  .self = &row->self,
                                  .total = &row->total };

        table->has_failed |= vector_push(&out->rows, shown) < 0;
        table_add_row(table);
        cost_row_put_listed(table, &costs);
        table_put(table, TEXT_COLUMN("address", SHOW_NUMBER), address);
        table_put(table, TEXT_COLUMN("", SHOW_TEXT),
                  gutter.text[0] ? table_format(table, "%s", gutter.text) : CELL_NONE);
        table_put(table, TEXT_COLUMN("code", SHOW_SOURCE), text);
}

static const char *text_of(struct cell cell)
{
        return cell.type == CELL_TEXT ? cell.text : "";
}

/* "vec.h:11 (vdot)  sum += a[i] * b[i];", or null. */
static struct cell source_cell(struct table_data *table, const struct assembly_view *view,
                               struct location_row location)
{
        const char *path = view->profile->session->files.items[location.file_id].path,
                   *text = source_line(view->source, location.file_id, location.line);
        if (!path)
                return CELL_NONE;

        const char *inlined =
                location.is_inlined ? shown_name_of(view, location.function_id) : NULL;
        struct cell place =
                location.is_inlined
                        ? table_format(table, "%s:%u (%s)", text_basename(path), location.line,
                                       inlined)
                        : table_format(table, "%s:%u", text_basename(path), location.line);
        if (!text)
                return place;

        return table_format(table, "%s  %s", text_of(place), text + strspn(text, " \t"));
}

/* The instruction, with the name of its target. */
static struct cell instruction_cell(struct table_data *table, const struct assembly_view *view,
                                    const struct assembly_row *row)
{
        const struct assembly *assembly = view->assembly;
        uint32_t loop = row->target_row ? assembly->rows.items[row->target_row - 1].loop : 0;

        if (row->target_function_id)
                return table_format(table, "%s <%s>", row->text,
                                    shown_name_of(view, row->target_function_id));
        if (loop && assembly->loops.items[loop].head == row->target_row - 1)
                return table_format(table, "%s <loop %u>", row->text, loop);
        return cell_text(row->text);
}

static void add_instruction(struct listing *out, const struct assembly_view *view,
                            const struct assembly_part *part, uint32_t index)
{
        const struct assembly_row *row = &view->assembly->rows.items[index];
        const struct assembly_loop *loop = &view->assembly->loops.items[row->loop];
        struct table_data *table = &out->table;
        struct cell text = instruction_cell(table, view, row);

        if (row->loop && loop->head == index)
                text = table_format(
                        table, "%s  ; loop %u: %s", text_of(text), row->loop,
                        format_percent(profile_percent(view->profile, &loop->self)).text);

        /* Where some instructions have no known line, the source goes beside each instruction.
         * Above it, it would seem to belong to the following instructions too. */
        struct cell source =
                part->has_all_lines
                        ? CELL_NONE
                        : source_cell(table, view, assembly_location(view->profile, row));
        if (!row->text)
                text = source;
        else if (source.type == CELL_TEXT)
                text = table_format(table, "    %-*s ; %s", INSTRUCTION_WIDTH, text_of(text),
                                    source.text);
        else
                text = table_format(table, "    %s", text_of(text));

        struct listing_row shown = { .instruction = row,
                                     .style = row->is_subject ? STYLE_PLAIN : STYLE_DIM };
        add_line(out, view, shown, address_cell(table, view, part, row->instruction.address),
                 draw_gutter(view->assembly, part, index, /* is_above= */ false), text);
}

static bool is_near_subject(const struct assembly *assembly, const struct assembly_part *part,
                            uint32_t index)
{
        for (uint32_t i = index - MIN(index - part->first_row, ROWS_AROUND);
             i < MIN(index + ROWS_AROUND + 1, part->end_row); i++)
                if (assembly->rows.items[i].is_subject)
                        return true;
        return false;
}

static void add_text(struct listing *out, const struct assembly_view *view, enum style style,
                     struct cell text)
{
        add_line(out, view, (struct listing_row){ .style = style }, CELL_NONE,
                 (struct gutter){ "" }, text);
}

static void add_part(struct listing *out, const struct assembly_view *view,
                     const struct assembly_part *part)
{
        struct location_row above = { 0 };
        uint32_t next = part->first_row;

        for (uint32_t index = part->first_row; index < part->end_row; index++) {
                if (!is_near_subject(view->assembly, part, index))
                        continue;
                if (index > next)
                        add_text(out, view, STYLE_DIM, cell_text("..."));

                struct location_row location =
                        assembly_location(view->profile, &view->assembly->rows.items[index]);
                if (part->has_all_lines &&
                    (index > next || location.function_id != above.function_id ||
                     location.file_id != above.file_id || location.line != above.line))
                        add_line(out, view, (struct listing_row){ .style = STYLE_DIM }, CELL_NONE,
                                 draw_gutter(view->assembly, part, index, /* is_above= */ true),
                                 location.file_id ? source_cell(&out->table, view, location)
                                                  : cell_text("(no line)"));

                add_instruction(out, view, part, index);
                above = location;
                next = index + 1;
        }
        if (next < part->end_row)
                add_text(out, view, STYLE_DIM, cell_text("..."));
}

int listing_fill(struct listing *out, const struct assembly_view *view)
{
        assert(out->rows.count == 0);

        out->table.hides_zeroes = true;

        vector_foreach(part, &view->assembly->parts) {
                if (out->rows.count > 0)
                        add_text(out, view, STYLE_PLAIN, CELL_NONE);
                add_text(out, view, STYLE_BOLD,
                         table_format(
                                 &out->table, "in %s: %s", shown_name_of(view, part->function_id),
                                 format_percent(profile_percent(view->profile, &part->self)).text));
                add_part(out, view, part);
        }
        return out->table.has_failed ? -ENOMEM : 0;
}

void listing_free(struct listing *listing)
{
        table_free(&listing->table);
        vector_free(&listing->rows);
}

int listing_write(const struct listing *listing, const struct terminal *terminal)
{
        _cleanup_free_ char *text = NULL;
        size_t size;
        struct terminal buffer = *terminal;

        buffer.file = open_memstream(&text, &size);
        if (!buffer.file)
                return -ENOMEM;

        int r = table_write_text(&listing->table, &buffer);
        if (fclose(buffer.file) != 0 || r < 0)
                return -ENOMEM;

        /* The first line has the titles. */
        char *rest = text;
        for (size_t i = 0; i <= listing->rows.count && rest[0]; i++) {
                terminal_style(terminal, i ? listing->rows.items[i - 1].style : STYLE_PLAIN);
                fputs(strsep(&rest, "\n"), terminal->file);
                terminal_style(terminal, STYLE_PLAIN);
                fputc('\n', terminal->file);
        }
        return 0;
}

static const char *why_no_code(const struct session *session, const struct assembly_part *part)
{
        const struct module *module = session_module(session, part->function_id);

        if (module->traits->is_kernel)
                return "a session holds none of the kernel's code; these are the offsets in the "
                       "function that were sampled";
        if (module->traits->is_script)
                return "interpreted code has no instructions; --frames native shows the "
                       "interpreter's";
        if (!session->row.stores_source)
                return "the session holds no code (--no-source); these are the addresses that were "
                       "sampled";
        if (module->traits->is_generated)
                return "a session holds no generated code; these are the addresses that were "
                       "sampled";
        if (cost_is_zero(&part->self))
                return "code is stored only for functions with self cost; these are the last bytes "
                       "of its calls";
        return "the session lacks this code: its bounds were unknown, it is above 1 MB, or its "
               "file could not be read";
}

static int add_note(string_vector *notes, const char *text)
{
        vector_foreach(note, notes)
                if (text_equal(*note, text))
                        return 0;
        return vector_push(notes, text);
}

int note_guessed_source(const struct file_row *file, struct arena *arena, string_vector *notes)
{
        if (!file->guessed_path)
                return 0;

        const char *text = arena_printf(arena, "the text of %s was taken from %s", file->path,
                                        file->guessed_path);
        return text ? add_note(notes, text) : -ENOMEM;
}

static int add_part_notes(const struct assembly_view *view, const struct assembly_part *part,
                          struct arena *arena, string_vector *notes)
{
        const struct session *session = view->profile->session;
        bool has_lines = false, is_newer = false;
        uint32_t last_file_id = 0;

        for (uint32_t i = part->first_row; i < part->end_row; i++) {
                const struct assembly_row *row = &view->assembly->rows.items[i];
                uint32_t file_id = assembly_location(view->profile, row).file_id;

                if (file_id == 0 || file_id == last_file_id)
                        continue;

                last_file_id = file_id;
                has_lines = true;
                is_newer |= session->files.items[file_id].is_newer != 0;
                if (note_guessed_source(&session->files.items[file_id], arena, notes) < 0)
                        return -ENOMEM;
        }

        const char *missing = NULL;
        if (!part->has_code)
                missing = why_no_code(session, part);
        else if (!has_lines)
                missing = "this code has no line information; add debug files with `hotline "
                          "symbolize`, or build it with -g";
        else if (!part->has_all_lines)
                missing = "where code was seldom sampled, only the lines of sampled instructions "
                          "are known";

        if (missing) {
                int r = add_note(notes, missing);
                if (r < 0)
                        return r;
        }
        if (!is_newer)
                return 0;

        return add_note(notes,
                        "a source file is newer than the binary, so its lines may not match");
}

int assembly_notes(const struct assembly_view *view, struct arena *arena, string_vector *notes)
{
        vector_foreach(part, &view->assembly->parts) {
                int r = add_part_notes(view, part, arena, notes);
                if (r < 0)
                        return r;
        }
        return 0;
}
