#include "client/output/text/quickfix.h"

#include <inttypes.h>

#include "lib/base/numbers.h"
#include "lib/base/text.h"

static struct cell find_cell(const struct table_data *table, size_t row, const char *key)
{
        for (size_t i = 0; i < table->columns.count; i++)
                if (text_equal(table->columns.items[i].key ?: "", key))
                        return table_cell(table, row, i);
        return CELL_NONE;
}

/* As text shows it, and so shortened. */
static const char *find_function(const struct table_data *table, size_t row)
{
        for (size_t i = 0; i < table->columns.count; i++)
                if (table->columns.items[i].look == SHOW_FUNCTION)
                        return table_cell(table, row, i).text;
        return NULL;
}

int quickfix_write(const struct table_data *table, FILE *file)
{
        int count = 0;

        if (table->has_failed)
                return -ENOMEM;

        for (size_t row = 0; row < table->row_count; row++) {
                struct cell path = find_cell(table, row, "file"),
                            line = find_cell(table, row, "line"),
                            self = find_cell(table, row, "self_pct"),
                            total = find_cell(table, row, "total_pct");
                const char *function = find_function(table, row);
                char total_text[64] = "";

                if (!path.text || !line.integer || !(self.real > 0 || total.real > 0))
                        continue;

                if (total.type == CELL_REAL)
                        snprintf(total_text, sizeof(total_text), ", %.32s total",
                                 format_percent(total.real).text);
                terminal_line(&(struct terminal){ .file = file }, STYLE_PLAIN,
                              "%s:%" PRId64 ": %s self%s%s%s", path.text, line.integer,
                              format_percent(self.real).text, total_text, function ? ", in " : "",
                              function ?: "");
                count++;
        }
        return count;
}
