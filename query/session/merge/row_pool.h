/* The rows of a merged session, each stored once. The first failure sticks, and every id after it
 * is 0, so a caller need check only before it uses an id as an index. */
#pragma once

#include "lib/base/interner.h"
#include "lib/store/reader.h"

struct row_pool {
        struct session_rows rows;
        struct interner keys[TABLE_COUNT];
        byte_vector key; /* the one being built */
        bool has_failed;
};

void row_pool_free(struct row_pool *pool);

/* These build the key for the next row_pool_intern(). `text` may be NULL. */
void row_pool_key_bytes(struct row_pool *pool, const void *bytes, size_t size);
void row_pool_key_text(struct row_pool *pool, const char *text);
#define row_pool_key_numbers(pool, ...)                                                            \
        row_pool_key_bytes(pool, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

/* Returns the id of the row that has the key. If there is none, it adds a copy of `row`. A table
 * gets all of its rows in this way, or none. */
uint32_t row_pool_intern(struct row_pool *pool, enum table table, const void *row);

/* Adds a copy of a row, and returns its id, or its position from 1 in a table without ids. */
uint32_t row_pool_add(struct row_pool *pool, enum table table, const void *row);

static inline size_t row_pool_count(const struct row_pool *pool, enum table table)
{
        return pool->rows.tables[table].count;
}

/* Valid until the table grows. */
#define row_pool_row(pool, table, type, id)                                                        \
        ((struct type *)(pool)->rows.tables[table].items + (id)-1)
