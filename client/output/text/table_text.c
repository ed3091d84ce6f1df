/* Lays a table out for people. */

#include <inttypes.h>
#include <math.h>

#include "client/output/text/command_line.h"
#include "client/output/text/function_column.h"
#include "client/output/text/table.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

enum {
        GAP = 2,
        BAR_WIDTH = 10,
        NARROWEST_NAME = 12,
        WIDEST_PADDING = 60,
        WIDEST_FUNCTION_PADDING = 80,
        WIDEST_ROW = 200, /* for the source beside a function, where no terminal sets a limit */
        TAB_WIDTH = 4
};

struct layout {
        const struct table_data *table;
        string_vector texts; /* of the cells; NULL in a column that is left out */
        u64_vector widths;   /* 0 for a column that is left out */
        size_t limit;        /* of a row's width, or 0 */
        bool cuts_source;    /* though there is no limit */
        double longest_bar;
        struct arena arena;
};

static void layout_free(struct layout *layout)
{
        vector_free(&layout->texts);
        vector_free(&layout->widths);
        arena_free(&layout->arena);
}

static double cell_number(struct cell cell)
{
        if (cell.type == CELL_REAL)
                return cell.real;
        return cell.type == CELL_INTEGER ? (double)cell.integer : 0;
}

static long bar_eighths(const struct layout *layout, double percent)
{
        return layout->longest_bar > 0
                       ? lround(MAX(percent, 0) / layout->longest_bar * BAR_WIDTH * 8)
                       : 0;
}

/* The faint part has no fractions of a character, and would leave a gap after one. */
static const char *format_bar(struct layout *layout, double percent, double end_percent)
{
        static const char *const eighths[] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉" };
        static const char whole[] = "██████████", faint[] = "░░░░░░░░░░";
        long length = bar_eighths(layout, percent);
        long faint_count = (bar_eighths(layout, end_percent) + 4) / 8 - (length + 4) / 8;

        if (faint_count > 0)
                length = (length + 4) / 8 * 8;
        return arena_printf(&layout->arena, "%.*s%s%.*s", (int)(length / 8 * strlen("█")), whole,
                            eighths[length % 8], (int)(MAX(faint_count, 0) * strlen("░")), faint);
}

/* `index` is that of a cell. */
static double bar_end(const struct table_data *table, size_t index)
{
        size_t next = index % table->columns.count + 1;

        return next < table->columns.count && table->columns.items[next].look == SHOW_BAR_END
                       ? cell_number(table->cells.items[index + 1])
                       : 0;
}

static const char *format_text(struct layout *layout, const char *text, enum column_look look)
{
        _cleanup_vector_ VECTOR(char) spaced = { 0 };

        for (const char *p = text; look == SHOW_SOURCE && *p; p++)
                if (vector_append(&spaced, *p == '\t' ? "    " : p,
                                  *p == '\t' ? TAB_WIDTH - spaced.count % TAB_WIDTH : 1) < 0)
                        return NULL;
        if (vector_push(&spaced, '\0') < 0)
                return NULL;

        _cleanup_free_ char *printable = text_printable(look == SHOW_SOURCE ? spaced.items : text);
        return printable ? arena_strdup(&layout->arena, printable) : NULL;
}

static const char *format_cell(struct layout *layout, size_t index, enum column_look look)
{
        struct cell cell = layout->table->cells.items[index];
        struct arena *arena = &layout->arena;
        double number = cell_number(cell);

        if (cell.type == CELL_TEXT)
                return format_text(layout, cell.text, look);
        if (cell.type == CELL_BOOLEAN)
                return cell.integer ? "yes" : "no";
        if (cell.type == CELL_NULL) {
                bool is_amount = look > SHOW_NUMBER && look != SHOW_BAR;
                return is_amount && !layout->table->hides_zeroes ? "-" : "";
        }
        if (look == SHOW_BAR)
                return format_bar(layout, number, bar_end(layout->table, index));
        if (number == 0 && layout->table->hides_zeroes)
                return "";

        switch (look) {
        case SHOW_COUNT:
                return arena_strdup(arena, format_integer(cell.integer).text);
        case SHOW_SCALED:
                return arena_strdup(arena, format_scaled(number, "").text);
        case SHOW_BYTES:
                return arena_strdup(arena, format_scaled(number, "B").text);
        case SHOW_PERCENT:
                return arena_strdup(arena, format_percent(number).text);
        case SHOW_SECONDS:
                return arena_strdup(arena, format_seconds(number).text);
        case SHOW_RATIO:
                return arena_printf(arena, "%.2f", number);
        default:
                return cell.type == CELL_REAL ? arena_printf(arena, "%.6g", number)
                                              : arena_printf(arena, "%" PRId64, cell.integer);
        }
}

static int format_column(struct layout *layout, size_t index)
{
        const struct table_data *table = layout->table;
        const struct column *column = &table->columns.items[index];
        bool has_values = table->shows_null_columns;

        layout->longest_bar = table->full_bar;
        for (size_t i = index; i < table->cells.count; i += table->columns.count) {
                has_values |= table->cells.items[i].type != CELL_NULL;
                layout->longest_bar = MAX(layout->longest_bar, cell_number(table->cells.items[i]));
                layout->longest_bar = MAX(layout->longest_bar, bar_end(table, i));
        }
        if (!column->title || !has_values)
                return 0;

        size_t width = MAX(text_width(column->title), 1);
        for (size_t i = index; i < table->cells.count; i += table->columns.count) {
                layout->texts.items[i] = format_cell(layout, i, column->look);
                if (!layout->texts.items[i])
                        return -ENOMEM;
                width = MAX(width, text_width(layout->texts.items[i]));
        }
        layout->widths.items[index] = width;
        return 0;
}

static size_t total_width(const struct layout *layout)
{
        size_t total = 0;

        vector_foreach(width, &layout->widths)
                total += *width ? *width + (total ? GAP : 0) : 0;
        return total;
}

/* How much of a narrow terminal a column deserves, or 0 if it cannot be cut. A tree needs room for
 * its indents. */
static size_t name_shares(enum column_look look)
{
        if (look == SHOW_TREE)
                return 3;
        if (look == SHOW_FUNCTION)
                return 2;
        return look == SHOW_NAME || look == SHOW_SOURCE || look == SHOW_COMMAND;
}

/* Narrows the widest column of names, one character at a time, until the table fits in `limit` or
 * no such column is wider than `floor` for each of its shares. */
static void narrow_names(struct layout *layout, size_t limit, size_t floor)
{
        for (size_t total = total_width(layout); total > limit; total--) {
                uint64_t *widest = NULL;
                double most = (double)floor;

                for (size_t i = 0; i < layout->widths.count; i++) {
                        size_t shares = name_shares(layout->table->columns.items[i].look);
                        double each = shares ? (double)layout->widths.items[i] / (double)shares : 0;
                        if (each > most) {
                                most = each;
                                widest = &layout->widths.items[i];
                        }
                }
                if (!widest)
                        return;
                --*widest;
        }
}

static void drop_columns(struct layout *layout, size_t limit, enum column_look look)
{
        for (size_t i = layout->widths.count; i-- > 0 && total_width(layout) > limit;)
                if (layout->table->columns.items[i].look == look)
                        layout->widths.items[i] = 0;
}

static void fit(struct layout *layout, size_t limit)
{
        narrow_names(layout, limit, (size_t)2 * NARROWEST_NAME);
        drop_columns(layout, limit, SHOW_BAR);
        narrow_names(layout, limit, NARROWEST_NAME);
        drop_columns(layout, limit, SHOW_SCALED);
        drop_columns(layout, limit, SHOW_COUNT);
        narrow_names(layout, limit, NARROWEST_NAME / 2);
        drop_columns(layout, limit, SHOW_SECONDS);
        drop_columns(layout, limit, SHOW_TEXT);
        narrow_names(layout, limit, NARROWEST_NAME / 4);
        narrow_names(layout, limit, NARROWEST_NAME / 6);
}

static bool has_functions(const struct column *column)
{
        return column->look == SHOW_FUNCTION || column->look == SHOW_TREE;
}

static int fit_functions(struct layout *layout, size_t index)
{
        _cleanup_vector_ string_vector texts = { 0 };
        size_t step = layout->widths.count;

        for (size_t i = index; i < layout->texts.count; i += step)
                if (vector_push(&texts, layout->texts.items[i]) < 0)
                        return -ENOMEM;
        if (function_column_fit(&texts, layout->widths.items[index], layout->table->short_names,
                                &layout->arena) < 0)
                return -ENOMEM;

        for (size_t row = 0; row < texts.count; row++)
                layout->texts.items[row * step + index] = texts.items[row];
        return 0;
}

/* Where to start a command line so that its file shows within `width`. */
static const char *command_start(const char *text, size_t width)
{
        const char *file = command_line_find_file(text);
        const char *end = strchrnul(file ?: text, ' ');

        if (file && text + text_fit(text, width - 1) >= end)
                return text;
        if (!file)
                file = (const char *)memrchr(text, '/', end - text) ?: text;
        while (file < end && file + text_fit(file, width - 2) < end)
                text_next_character(&file);
        return file;
}

/* Writes `text` in exactly `width` columns. A name loses its middle, because its ends say most. */
static void write_cut(FILE *file, const char *text, size_t width, enum column_look look)
{
        const char *start = look == SHOW_COMMAND ? command_start(text, width) : text;
        if (start > text) {
                fputs("…", file);
                text = start;
                width--;
        }
        if (text_width(text) <= width) {
                fprintf(file, "%s%*s", text, (int)(width - text_width(text)), "");
                return;
        }

        size_t tail_width = look == SHOW_NAME ? (width - 1) / 2 : 0;
        size_t head = text_fit(text, width - 1 - tail_width);
        const char *tail = text_fit_end(text, tail_width);

        _cleanup_free_ char *cut = text_format("%.*s…%s", (int)head, text, tail);
        fprintf(file, "%s%*s", cut ?: "", (int)(width - text_width(cut ?: "")), "");
}

static enum style style_of(const struct layout *layout, size_t row, size_t index)
{
        const struct table_data *table = layout->table;
        if (table->columns.items[index].look != SHOW_BAR)
                return row < table->row_styles.count ? table->row_styles.items[row] : STYLE_PLAIN;

        const double hot_pct = 10;
        return cell_number(table_cell(table, row, index)) >= hot_pct ? STYLE_HOT : STYLE_WARM;
}

/* `link` is a path, or NULL. `room` is 0 for text that is not to be cut. */
static void write_cell(const struct terminal *terminal, const char *text, const char *link,
                       size_t room, enum column_look look)
{
        bool is_link = terminal_begin_link(terminal, link);

        if (room && text_width(text) > room)
                write_cut(terminal->file, text, room, look);
        else
                fputs(text, terminal->file);
        if (is_link)
                terminal_end_link(terminal);
}

/* For a cell that begins at `position`. */
static size_t find_room(const struct layout *layout, size_t index, size_t position)
{
        if (layout->limit)
                return layout->widths.items[index];
        if (layout->cuts_source && layout->table->columns.items[index].look == SHOW_SOURCE)
                return WIDEST_ROW - MIN(position, WIDEST_ROW - NARROWEST_NAME);
        return 0;
}

/* Line 0 has the titles. Spaces are held back until text follows them. */
static void write_line(const struct layout *layout, const struct terminal *terminal, size_t line)
{
        const struct table_data *table = layout->table;
        size_t spaces = 0, position = 0;

        for (size_t i = 0; i < table->columns.count; i++) {
                size_t width = layout->widths.items[i];
                if (!width)
                        continue;

                enum column_look look = table->columns.items[i].look;
                size_t cell = (line - 1) * table->columns.count + i;
                const char *text = line ? layout->texts.items[cell] : table->columns.items[i].title;
                const char *link =
                        line && cell < table->links.count ? table->links.items[cell] : NULL;
                size_t needed = text_width(text), spare = width - MIN(needed, width);
                size_t before = look >= SHOW_NUMBER && look != SHOW_BAR ? spare : 0;
                enum style style = line ? style_of(layout, line - 1, i) : STYLE_BOLD;

                spaces += before;
                if (text[0]) {
                        fprintf(terminal->file, "%*s", (int)spaces, "");
                        spaces = 0;
                        if (style != STYLE_PLAIN)
                                terminal_style(terminal, style);
                        write_cell(terminal, text, link, find_room(layout, i, position), look);
                        if (style != STYLE_PLAIN)
                                terminal_style(terminal, STYLE_PLAIN);
                }
                spaces += spare - before + GAP;
                position += MAX(needed, width) + GAP;
        }
        fputc('\n', terminal->file);
}

/* Without a limit no name is cut, and a very long one pushes the rest of its own line. */
static void fit_without_limit(struct layout *layout)
{
        const struct table_data *table = layout->table;

        for (size_t i = 0; i < table->columns.count; i++) {
                bool is_function = has_functions(&table->columns.items[i]);

                layout->widths.items[i] =
                        MIN(layout->widths.items[i],
                            is_function ? WIDEST_FUNCTION_PADDING : WIDEST_PADDING);
                layout->cuts_source |= is_function && !table->has_full_names;
        }
}

int table_write_text(const struct table_data *table, const struct terminal *terminal)
{
        _cleanup_(layout_free) struct layout layout = {
                .table = table, .limit = table->has_full_names ? 0 : terminal->width
        };
        if (table->has_failed || vector_extend_to(&layout.texts, table->cells.count) < 0 ||
            vector_extend_to(&layout.widths, table->columns.count) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < table->columns.count; i++) {
                int r = format_column(&layout, i);
                if (r < 0)
                        return r;
        }

        if (layout.limit)
                fit(&layout, layout.limit);
        else
                fit_without_limit(&layout);

        for (size_t i = 0; layout.limit && i < table->columns.count; i++)
                if (has_functions(&table->columns.items[i]) && layout.widths.items[i] &&
                    fit_functions(&layout, i) < 0)
                        return -ENOMEM;

        for (size_t line = 0; table->row_count > 0 && line <= table->row_count; line++)
                write_line(&layout, terminal, line);
        return 0;
}
