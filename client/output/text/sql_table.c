#include "client/output/text/sql_table.h"

#include <assert.h>
#include <string.h>

struct query {
        struct table_data *table;
        string_vector names; /* of its columns */
};

static void query_free(struct query *query)
{
        vector_free(&query->names);
}

static int take_column(void *context, const char *name)
{
        struct query *query = context;
        struct cell copy = table_format(query->table, "%s", name);

        /* Keys of a JSON object must differ. */
        vector_foreach(other, &query->names)
                if (copy.text && strcmp(*other, copy.text) == 0)
                        copy = table_format(query->table, "%s:%zu", name, query->names.count + 1);
        return copy.text ? vector_push(&query->names, copy.text) : -ENOMEM;
}

static struct cell blob_cell(struct table_data *table, struct blob blob)
{
        const uint8_t *bytes = blob.data;

        char *text = arena_alloc(&table->arena, 2 * blob.size + 1);
        if (!text) {
                table->has_failed = true;
                return CELL_NONE;
        }

        for (size_t i = 0; i < blob.size; i++)
                sprintf(text + 2 * i, "%02x", bytes[i]);
        text[2 * blob.size] = '\0';
        return cell_text(text);
}

static struct cell cell_of(struct table_data *table, const struct sql_value *value)
{
        switch (value->type) {
        case SQL_INTEGER:
                return (struct cell){ .type = CELL_INTEGER, .integer = value->integer };
        case SQL_REAL:
                return cell_real(value->real);
        case SQL_TEXT:
                return table_format(table, "%s", (const char *)value->bytes.data);
        case SQL_BLOB:
                return blob_cell(table, value->bytes);
        default:
                return CELL_NONE;
        }
}

static int take_value(void *context, const struct sql_value *value)
{
        struct query *query = context;
        struct table_data *table = query->table;
        size_t index = table->cells.count % query->names.count;

        if (index == 0)
                table_add_row(table);
        table_put(table, COLUMN(query->names.items[index], query->names.items[index], SHOW_NUMBER),
                  cell_of(table, value));
        if (table->has_failed)
                return -ENOMEM;

        if (value->type == SQL_TEXT || value->type == SQL_BLOB)
                table->columns.items[index].look = SHOW_NAME;
        return 0;
}

int sql_table_fill(struct table_data *table, const struct session *session, const char *sql,
                   struct error *err)
{
        _cleanup_(query_free) struct query query = { .table = table };
        struct sql_visitor visitor = { .column = take_column,
                                       .value = take_value,
                                       .context = &query };

        assert(table->row_count == 0);
        table->shows_null_columns = true;

        int r = session_reader_query(session->reader, sql, &visitor, err);
        if (r < 0 || table->row_count > 0)
                return r;

        /* A table learns its columns from its first row. */
        for (size_t i = 0; i < query.names.count; i++) {
                r = take_value(&query, &(struct sql_value){ .type = SQL_NULL });
                if (r < 0)
                        return r;
        }
        table_clear_rows(table);
        return 0;
}
