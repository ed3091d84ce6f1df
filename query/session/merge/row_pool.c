#include "query/session/merge/row_pool.h"

#include <assert.h>

void row_pool_free(struct row_pool *pool)
{
        session_rows_free(&pool->rows);
        for (enum table table = 0; table < TABLE_COUNT; table++)
                interner_free(&pool->keys[table]);
        vector_free(&pool->key);
}

void row_pool_key_bytes(struct row_pool *pool, const void *bytes, size_t size)
{
        pool->has_failed |= vector_append(&pool->key, bytes, size) < 0;
}

void row_pool_key_text(struct row_pool *pool, const char *text)
{
        row_pool_key_bytes(pool, &(bool){ text }, sizeof(bool));
        if (text)
                row_pool_key_bytes(pool, text, strlen(text) + 1);
}

uint32_t row_pool_add(struct row_pool *pool, enum table table, const void *row)
{
        if (pool->has_failed || session_rows_add(&pool->rows, table, row) < 0) {
                pool->has_failed = true;
                return 0;
        }
        return row_pool_count(pool, table);
}

uint32_t row_pool_intern(struct row_pool *pool, enum table table, const void *row)
{
        size_t key_size = pool->key.count;
        uint32_t index;

        pool->key.count = 0;
        if (pool->has_failed)
                return 0;

        /* A key's index gives the id of its row. */
        assert(pool->keys[table].keys.count == row_pool_count(pool, table));

        int r = interner_add(&pool->keys[table], pool->key.items, key_size, &index);
        if (r < 0) {
                pool->has_failed = true;
                return 0;
        }
        return r == 0 ? index + 1 : row_pool_add(pool, table, row);
}
