#include "client/output/text/table.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

#include "lib/base/text.h"
#include "lib/naming/short_names.h"

struct cell cell_boolean(bool value)
{
        return (struct cell){ .type = CELL_BOOLEAN, .integer = value };
}

struct cell cell_integer(uint64_t value)
{
        if (value > INT64_MAX)
                return CELL_NONE;
        return (struct cell){ .type = CELL_INTEGER, .integer = (int64_t)value };
}

struct cell cell_real(double value)
{
        return isfinite(value) ? (struct cell){ .type = CELL_REAL, .real = value } : CELL_NONE;
}

struct cell cell_text(const char *text)
{
        return text ? (struct cell){ .type = CELL_TEXT, .text = text } : CELL_NONE;
}

void table_free(struct table_data *table)
{
        vector_free(&table->columns);
        vector_free(&table->cells);
        vector_free(&table->row_styles);
        vector_free(&table->links);
        arena_free(&table->arena);
}

void table_add_row(struct table_data *table)
{
        /* Every row so far has put every column. */
        assert(table->has_failed || table->cells.count == table->row_count * table->columns.count);

        table->row_count++;
}

void table_put(struct table_data *table, struct column column, struct cell cell)
{
        assert(table->row_count > 0);

        /* The first row defines the columns. */
        if (table->row_count == 1 && table->cells.count >= table->columns.count)
                table->has_failed |= vector_push(&table->columns, column) < 0;
        table->has_failed |= vector_push(&table->cells, cell) < 0;
}

void table_style_row(struct table_data *table, enum style style)
{
        assert(table->row_count > 0);

        if (vector_extend_to(&table->row_styles, table->row_count) < 0)
                table->has_failed = true;
        else
                *vector_last(&table->row_styles) = style;
}

void table_link_cell(struct table_data *table, const char *path)
{
        if (!path || table->has_failed)
                return;

        if (vector_extend_to(&table->links, table->cells.count) < 0)
                table->has_failed = true;
        else
                *vector_last(&table->links) = path;
}

const char *table_shorten(const struct table_data *table, const char *name)
{
        return table->short_names && !table->has_full_names
                       ? short_names_find(table->short_names, name)
                       : name;
}

void table_put_function(struct table_data *table, const char *name, bool is_inlined)
{
        const char *shown = table_shorten(table, name);

        table_put(table, COLUMN("function"), cell_text(name));
        table_put(table, COLUMN("inlined"), cell_boolean(is_inlined));
        table_put(table, TEXT_COLUMN("function", SHOW_FUNCTION),
                  is_inlined ? table_format(table, "%s (inlined)", shown) : cell_text(shown));
}

struct cell table_format(struct table_data *table, const char *format, ...)
{
        va_list arguments;

        va_start(arguments, format);
        _cleanup_free_ char *text = text_vformat(format, arguments);
        va_end(arguments);

        struct cell cell = cell_text(text ? arena_strdup(&table->arena, text) : NULL);
        table->has_failed |= cell.type == CELL_NULL;
        return cell;
}

void table_clear_rows(struct table_data *table)
{
        table->row_count = table->cells.count = table->row_styles.count = table->links.count = 0;
}

struct cell table_cell(const struct table_data *table, size_t row, size_t column)
{
        size_t index = row * table->columns.count + column;

        assert(column < table->columns.count && index < table->cells.count);
        return table->cells.items[index];
}

static int write_csv_text(const char *raw, FILE *file)
{
        _cleanup_free_ char *text = text_utf8(raw);
        if (!text)
                return -ENOMEM;

        /* A spreadsheet would run the cell as a formula. */
        bool needs_guard = text[0] && strchr("=+-@\t\r", text[0]);
        bool needs_quotes = text[strcspn(text, ",\"")];

        fprintf(file, "%s%s", needs_quotes ? "\"" : "", needs_guard ? "'" : "");
        for (const unsigned char *p = (unsigned char *)text; *p; p++) {
                if (*p == '"')
                        fputs("\"\"", file);
                else if ((*p < ' ' && *p != '\t') || *p == 0x7f)
                        fprintf(file, "\\x%02x", *p);
                else if (p[0] == 0xc2 && p[1] < 0xa0) /* a C1 control, in UTF-8 */
                        fprintf(file, "\\x%02x", *++p);
                else
                        fputc(*p, file);
        }
        fputs(needs_quotes ? "\"" : "", file);
        return 0;
}

static int write_csv_cell(struct cell cell, FILE *file)
{
        if (cell.type == CELL_BOOLEAN)
                fputs(cell.integer ? "true" : "false", file);
        if (cell.type == CELL_INTEGER)
                fprintf(file, "%" PRId64, cell.integer);
        if (cell.type == CELL_REAL)
                fprintf(file, "%.10g", cell.real);
        return cell.type == CELL_TEXT ? write_csv_text(cell.text, file) : 0;
}

int table_write_csv(const struct table_data *table, FILE *file)
{
        if (table->has_failed)
                return -ENOMEM;

        /* Line 0 has the keys. */
        for (size_t line = 0; line <= table->row_count; line++) {
                const char *separator = "";

                for (size_t i = 0; i < table->columns.count; i++) {
                        const char *key = table->columns.items[i].key;
                        if (!key)
                                continue;

                        fputs(separator, file);
                        separator = ",";

                        struct cell cell = line ? table_cell(table, line - 1, i) : cell_text(key);
                        int r = write_csv_cell(cell, file);
                        if (r < 0)
                                return r;
                }
                fputc('\n', file);
        }
        return 0;
}

json_t *cell_to_json(struct cell cell)
{
        _cleanup_free_ char *text = NULL;

        switch (cell.type) {
        case CELL_BOOLEAN:
                return json_boolean(cell.integer);
        case CELL_INTEGER:
                return json_integer(cell.integer);
        case CELL_REAL:
                return json_real(cell.real);
        case CELL_TEXT:
                text = text_utf8(cell.text);
                return json_string(text);
        default:
                return json_null();
        }
}

json_t *table_to_json(const struct table_data *table)
{
        json_auto_t *rows = table->has_failed ? NULL : json_array();

        for (size_t row = 0; rows && row < table->row_count; row++) {
                json_t *object = json_object();
                if (json_array_append_new(rows, object) < 0)
                        return NULL;

                for (size_t i = 0; i < table->columns.count; i++) {
                        const char *key = table->columns.items[i].key;
                        if (!key)
                                continue;

                        json_t *value = cell_to_json(table_cell(table, row, i));
                        if (json_object_set_new(object, key, value) < 0)
                                return NULL;
                }
        }
        return json_incref(rows);
}

json_t *json_from_members(const struct json_member *members, size_t count)
{
        json_auto_t *object = json_object();
        bool has_failed = false;

        /* The loop goes on after a failure, because each call releases its value. */
        for (size_t i = 0; i < count; i++)
                has_failed |= json_object_set_new(object, members[i].key, members[i].value) < 0;
        return has_failed ? NULL : json_incref(object);
}

int json_write(json_t *document, FILE *file)
{
        json_auto_t *owned = document;
        if (!owned)
                return -ENOMEM;

        /* A failed write shows when the file is closed. */
        json_dumpf(owned, file, JSON_INDENT(1) | JSON_REAL_PRECISION(10) | JSON_ENSURE_ASCII);
        fputc('\n', file);
        return 0;
}
