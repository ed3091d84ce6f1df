#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/heading.h"

struct query {
        struct table_data table;
        string_vector names;
};

static void query_free(struct query *query)
{
        table_free(&query->table);
        vector_free(&query->names);
}

static int take_column(void *context, const char *name)
{
        struct query *query = context;
        struct cell copy = table_format(&query->table, "%s", name);

        /* Keys of a JSON object must differ. */
        vector_foreach(other, &query->names)
                if (copy.text && strcmp(*other, copy.text) == 0)
                        copy = table_format(&query->table, "%s:%zu", name, query->names.count + 1);
        return copy.text ? vector_push(&query->names, copy.text) : -ENOMEM;
}

static struct cell blob_cell(struct table_data *table, struct blob blob)
{
        char *text = arena_alloc(&table->arena, 2 * blob.size + 1);

        table->has_failed |= !text;
        for (size_t i = 0; text && i <= blob.size; i++)
                if (i < blob.size)
                        sprintf(text + 2 * i, "%02x", ((const uint8_t *)blob.data)[i]);
                else
                        text[2 * i] = '\0';
        return cell_text(text);
}

static struct cell cell_of(struct table_data *table, const struct sql_value *value)
{
        switch (value->type) {
        case SQL_INTEGER:
                return (struct cell){ CELL_INTEGER, .integer = value->integer };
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
        struct table_data *table = &query->table;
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

static int run_sql(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { .selection.needs = NEEDS_DATABASE };
        _cleanup_(query_free) struct query query = { .table.shows_null_columns = true };
        enum output_format format = arguments_get_format(arguments);

        int r = reading_open(&reading, arguments, NULL, err);
        if (r == 0)
                r = session_reader_query(reading.session->reader, arguments->operands[0],
                                         &(struct sql_visitor){ take_column, take_value, &query },
                                         err);
        if (r < 0)
                return r;

        if (query.table.row_count == 0) {
                for (size_t i = 0; i < query.names.count; i++)
                        take_value(&query, &(struct sql_value){ .type = SQL_NULL });
                table_clear_rows(&query.table);
        }

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        return format == OUTPUT_TEXT ? table_write_text(&query.table, &terminal)
                                     : view_write(reading.profile, &query.table, format, &terminal);
}

const struct command sql_command = {
        .name = "sql",
        .operands = "QUERY",
        .operand_kind = VALUE_TEXT,
        .summary = "Run a read-only SQL query on a session",
        .details =
                "Views:\n"
                "  hot_functions  function, module, inlined, self_samples, self_pct, cycles,\n"
                "                 instructions, cpi\n"
                "  hot_lines      file, line, function, module, self_samples, self_pct, cycles,\n"
                "                 instructions, cpi, source\n"
                "  stacks         process, pid, thread, tid, event, stack, complete, samples, "
                "weight\n"
                "  modules        binary_id, module_id, module\n"
                "\n"
                "Tables: session, events, notes, processes, cgroups, threads, binaries, segments,\n"
                "files, functions, frames, locations, truncations, nodes, samples, source_lines,\n"
                "code.\n"
                "\n"
                "Examples:\n"
                "  hotline sql 'SELECT * FROM hot_lines LIMIT 5'\n"
                "  hotline sql \"SELECT sum(samples) FROM stacks WHERE stack LIKE '%;malloc%'\"\n",
        .options = { selection_options, format_options },
        .fewest_operands = 1,
        .most_operands = 1,
        .run = run_sql,
};
