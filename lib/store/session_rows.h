/* A session's rows in memory, which a reader can read and a writer can store. A zeroed struct is
 * empty. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/vector.h"
#include "lib/store/rows.h"

struct session_rows {
        byte_vector tables[TABLE_COUNT]; /* arrays of each table's struct; `count` is in rows */
        struct arena arena;
};

/* Appends a copy of a row and of its strings. In a table with ids, the copy gets the next id. */
int session_rows_add(struct session_rows *rows, enum table table, const void *row);
void session_rows_free(struct session_rows *rows);

/* Replaces a row's strings and blobs with copies in the arena. */
int row_keep_strings(enum table table, void *row, struct arena *arena);
