#include "lib/store/session_rows.h"

#include "lib/store/schema.h"

int row_keep_strings(enum table which, void *row, struct arena *arena)
{
        const struct table_schema *table = &table_schemas[which];

        for (size_t i = 0; i < table->column_count; i++) {
                void *field = (char *)row + table->columns[i].offset;
                const char **text = field;
                struct blob *blob = field;

                if (table->columns[i].type == COLUMN_TEXT && *text) {
                        *text = arena_strdup(arena, *text);
                        if (!*text)
                                return -ENOMEM;
                } else if (table->columns[i].type == COLUMN_BLOB) {
                        blob->data = arena_copy(arena, blob->data, blob->size);
                        if (!blob->data)
                                return -ENOMEM;
                }
        }
        return 0;
}

int session_rows_add(struct session_rows *rows, enum table which, const void *row)
{
        const struct table_schema *table = &table_schemas[which];
        byte_vector *stored = &rows->tables[which];
        if (stored->count >= INT32_MAX || vector_push_sized(stored, row, table->row_size) < 0)
                return -ENOMEM;

        void *copy = stored->items + (stored->count - 1) * table->row_size;
        if (table->columns[0].type == COLUMN_ID)
                *(uint32_t *)copy = stored->count;
        return row_keep_strings(which, copy, &rows->arena);
}

void session_rows_free(struct session_rows *rows)
{
        for (enum table table = 0; table < TABLE_COUNT; table++)
                vector_free(&rows->tables[table]);
        arena_free(&rows->arena);
}
