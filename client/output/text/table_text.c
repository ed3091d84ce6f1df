/* Lays a table out for people. */

#include <inttypes.h>
#include <math.h>

#include "client/output/text/command_line.h"
#include "client/output/text/table.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

enum {
        GAP = 2,
        BAR_WIDTH = 10,
        NARROWEST_NAME = 12,
        WIDEST_PADDING = 60,
        TAB_WIDTH = 4
};

struct layout {
        const struct table_data *table;
        string_vector texts; /* of the cells; NULL in a column that is left out */
        u64_vector widths;   /* 0 for a column that is left out */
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

static const char *format_bar(struct layout *layout, double percent)
{
        static const char *const eighths[] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉" };
        static const char whole[] = "██████████";
        long length = layout->longest_bar > 0
                              ? lround(MAX(percent, 0) / layout->longest_bar * BAR_WIDTH * 8)
                              : 0;

        return arena_printf(&layout->arena, "%.*s%s", (int)(length / 8 * strlen("█")), whole,
                            eighths[length % 8]);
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

static const char *format_cell(struct layout *layout, struct cell cell, enum column_look look)
{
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
        case SHOW_BAR:
                return format_bar(layout, number);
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

        layout->longest_bar = 0;
        for (size_t i = index; i < table->cells.count; i += table->columns.count) {
                has_values |= table->cells.items[i].type != CELL_NULL;
                layout->longest_bar = MAX(layout->longest_bar, cell_number(table->cells.items[i]));
        }
        if (!column->title || !has_values)
                return 0;

        size_t width = MAX(text_width(column->title), 1);
        for (size_t i = index; i < table->cells.count; i += table->columns.count) {
                layout->texts.items[i] = format_cell(layout, table->cells.items[i], column->look);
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
        const char *tail = text + text_fit(text, text_width(text) - tail_width);

        while (text_width(tail) > tail_width)
                text_next_character(&tail);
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

/* Line 0 has the titles. Spaces are held back until text follows them. */
static void write_line(const struct layout *layout, const struct terminal *terminal, size_t line)
{
        const struct table_data *table = layout->table;
        size_t spaces = 0;

        for (size_t i = 0; i < table->columns.count; i++) {
                size_t width = layout->widths.items[i];
                if (!width)
                        continue;

                enum column_look look = table->columns.items[i].look;
                const char *text = line ? layout->texts.items[(line - 1) * table->columns.count + i]
                                        : table->columns.items[i].title;
                size_t needed = text_width(text), spare = width - MIN(needed, width);
                size_t before = look >= SHOW_NUMBER && look != SHOW_BAR ? spare : 0;
                enum style style = line ? style_of(layout, line - 1, i) : STYLE_BOLD;

                spaces += before;
                if (text[0]) {
                        fprintf(terminal->file, "%*s", (int)spaces, "");
                        spaces = 0;
                        if (style != STYLE_PLAIN)
                                terminal_style(terminal, style);
                        if (needed > width && terminal->width)
                                write_cut(terminal->file, text, width, look);
                        else
                                fputs(text, terminal->file);
                        if (style != STYLE_PLAIN)
                                terminal_style(terminal, STYLE_PLAIN);
                }
                spaces += spare - before + GAP;
        }
        fputc('\n', terminal->file);
}

int table_write_text(const struct table_data *table, const struct terminal *terminal)
{
        _cleanup_(layout_free) struct layout layout = { .table = table };
        if (table->has_failed || vector_extend_to(&layout.texts, table->cells.count) < 0 ||
            vector_extend_to(&layout.widths, table->columns.count) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < table->columns.count; i++) {
                int r = format_column(&layout, i);
                if (r < 0)
                        return r;
        }

        /* Without a limit nothing is cut, and a very long name pushes the rest of its own line. */
        if (terminal->width)
                fit(&layout, terminal->width);
        else
                vector_foreach(width, &layout.widths)
                        *width = MIN(*width, WIDEST_PADDING);

        for (size_t line = 0; table->row_count > 0 && line <= table->row_count; line++)
                write_line(&layout, terminal, line);
        return 0;
}
