#include "client/output/text/views/list_view.h"

#include "lib/base/clock.h"
#include "lib/base/numbers.h"

static void add_row(struct table_data *table, const struct store_listing_row *row)
{
        bool is_readable = !row->problem;
        struct cell iso_date = table_format(table, "%s", format_iso_date(row->started_ns).text);
        struct cell date = table_format(table, "%s", format_date(row->started_ns).text);
        struct cell duration = table_format(table, "%s", format_duration(row->covered_ns).text);

        table_add_row(table);
        table_put(table, COLUMN("id", "id", SHOW_NUMBER), cell_integer(row->id));
        table_put(table, COLUMN("name", "name", SHOW_NAME), cell_text(row->name));
        table_put(table, COLUMN("path"), cell_text(row->path));
        table_put(table, COLUMN("state", "state", SHOW_TEXT),
                  cell_text(is_readable ? row->state : "unreadable"));
        table_put(table, COLUMN("started"), is_readable ? iso_date : CELL_NONE);
        table_put(table, COLUMN(NULL, "started", SHOW_TEXT), is_readable ? date : CELL_NONE);
        table_put(table, COLUMN("duration_s"),
                  is_readable ? cell_real((double)row->covered_ns / NS_PER_S) : CELL_NONE);
        table_put(table, COLUMN(NULL, "duration", SHOW_NUMBER), is_readable ? duration : CELL_NONE);
        table_put(table, COLUMN("samples", "samples", SHOW_COUNT),
                  is_readable ? cell_integer(row->samples) : CELL_NONE);
        table_put(table, COLUMN("bytes", "size", SHOW_BYTES), cell_integer(row->bytes));
        table_put(table, COLUMN("parts", "parts", SHOW_COUNT),
                  row->parts ? cell_integer(row->parts) : CELL_NONE);
        table_put(table, COLUMN("target", "target", SHOW_NAME),
                  cell_text(is_readable ? row->target : row->problem));
}

int list_view_write(const struct store_listing *listing, enum output_format format,
                    const struct terminal *terminal)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        /* A table learns its columns from its first row, and CSV names them even without rows. */
        add_row(&table, &(struct store_listing_row){ 0 });
        table_clear_rows(&table);
        vector_foreach(row, &listing->rows)
                add_row(&table, row);

        if (format == OUTPUT_JSON)
                return json_write(json_pack("{so}", "rows", table_to_json(&table)), terminal->file);
        if (format == OUTPUT_CSV)
                return table_write_csv(&table, terminal->file);

        if (table.row_count == 0)
                terminal_line(terminal, STYLE_PLAIN,
                              "no sessions yet; `sudo hotline record -- COMMAND` makes one");
        return table_write_text(&table, terminal);
}
