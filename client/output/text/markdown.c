#include "client/output/text/markdown.h"

#include "lib/base/text.h"

int markdown_write_text(FILE *file, const char *text)
{
        _cleanup_free_ char *printable = text_printable(text);
        if (!printable)
                return -ENOMEM;

        for (const char *p = printable; *p; p++) {
                if (strchr("\\`*_[]<>|~&$!", *p))
                        fputc('\\', file);

                /* Mentions and bare links are found after escapes are undone. */
                if (strchr("@#", *p) || text_after(p, "://") ||
                    (p > printable && text_after(p - 1, "w.")))
                        fprintf(file, "%c&NoBreak;", *p);
                else
                        fputc(*p, file);
        }
        return 0;
}

void markdown_write_block(FILE *file, const char *lines)
{
        while (*lines) {
                size_t length = strcspn(lines, "\n");

                fprintf(file, "%s%.*s\n", length ? "    " : "", (int)length, lines);
                lines += length + (lines[length] == '\n');
        }
}

static void write_backticks(FILE *file, size_t count)
{
        while (count--)
                fputc('`', file);
}

/* A span of code ends at the first run of as many backticks as it began with. */
static int write_code(FILE *file, const char *text, bool is_in_table)
{
        _cleanup_free_ char *printable = text_printable(text);
        size_t longest = 0;
        if (!printable)
                return -ENOMEM;

        for (const char *p = printable; (p = strchr(p, '`')); p += strspn(p, "`"))
                longest = MAX(longest, strspn(p, "`"));

        write_backticks(file, longest + 1);
        fputs(longest ? " " : "", file);
        for (const char *p = printable; *p; p++) {
                /* Parsers differ on whether a backslash can take the escape away from a bar. */
                if (*p == '|' && is_in_table)
                        fputs(p > printable && p[-1] == '\\' ? " \\" : "\\", file);
                fputc(*p, file);
        }
        fputs(longest ? " " : "", file);
        write_backticks(file, longest + 1);
        return 0;
}

int markdown_write_code(FILE *file, const char *text)
{
        return write_code(file, text, /* is_in_table= */ false);
}

static int write_cell(FILE *file, struct cell cell, enum column_look look)
{
        if (cell.type == CELL_BOOLEAN)
                fputs(cell.integer ? "yes" : "no", file);
        if (cell.type != CELL_TEXT || !cell.text[0])
                return 0;
        return look == SHOW_NUMBER ? markdown_write_text(file, cell.text)
                                   : write_code(file, cell.text, /* is_in_table= */ true);
}

int markdown_write_table(FILE *file, const struct table_data *table)
{
        if (table->has_failed)
                return -ENOMEM;

        /* Line 0 has the titles, and line 1 says how each column is aligned. */
        for (size_t line = 0; table->row_count && line < table->row_count + 2; line++) {
                for (size_t i = 0; i < table->columns.count; i++) {
                        const struct column *column = &table->columns.items[i];
                        if (!column->title)
                                continue;

                        fputs("| ", file);
                        if (line == 0)
                                fputs(column->title, file);
                        else if (line == 1)
                                fputs(column->look == SHOW_NUMBER ? "--:" : "---", file);
                        else if (write_cell(file, table_cell(table, line - 2, i), column->look) < 0)
                                return -ENOMEM;
                        fputc(' ', file);
                }
                fputs("|\n", file);
        }
        return 0;
}
