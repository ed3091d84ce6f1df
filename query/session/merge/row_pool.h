/* The rows of a merged session, each stored once. The first failure sticks, and every id after it
 * is 0, so a caller need check only before it uses an id as an index. */
#pragma once

#include "lib/base/interner.h"
#include "lib/store/reader.h"

struct pool {
        struct session_rows rows;
        struct interner keys[TABLE_COUNT];
        byte_vector key; /* the one being built */
        bool has_failed;
};

void pool_free(struct pool *pool);

/* These build the key for the next pool_intern(). `text` may be NULL. */
void pool_key_bytes(struct pool *pool, const void *bytes, size_t size);
void pool_key_text(struct pool *pool, const char *text);
#define pool_key_numbers(pool, ...)                                                                \
        pool_key_bytes(pool, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

/* Returns the id of the row that has the key. If there is none, it adds a copy of `row`. A table
 * gets all of its rows in this way, or none. */
uint32_t pool_intern(struct pool *pool, enum table table, const void *row);

/* Adds a copy of a row, and returns its id, or its position from 1 in a table without ids. */
uint32_t pool_add(struct pool *pool, enum table table, const void *row);

static inline size_t pool_count(const struct pool *pool, enum table table)
{
        return pool->rows.tables[table].count;
}

/* Valid until the table grows. */
#define pool_row(pool, table, type, id) ((struct type *)(pool)->rows.tables[table].items + (id)-1)
