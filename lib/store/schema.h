/* Ties each column of a session to its field in rows.h. The writer and the reader are both driven
 * by this description, so they cannot disagree, and every reference is checked in one place. */
#pragma once

#include <sqlite3.h>

#include "lib/base/error.h"
#include "lib/store/rows.h"

enum column_type {
        COLUMN_ID, /* the row's own, and its first field */
        COLUMN_REFERENCE,
        COLUMN_U32,
        COLUMN_U64,
        COLUMN_TEXT,
        COLUMN_BLOB,
};

struct column_schema {
        const char *name;
        size_t offset;
        enum column_type type;
        bool may_be_null;
        enum table refers_to;
};

struct table_schema {
        const char *name;
        const char *order; /* SQL for the order in which rows are read, if it matters */
        size_t row_size;
        const struct column_schema *columns;
        size_t column_count;
};

extern const struct table_schema table_schemas[TABLE_COUNT];

/* Appends "a, b, c". */
void schema_append_columns(sqlite3_str *sql, const struct table_schema *table);

/* Describes the connection's last failure after the words in `doing`, and returns an errno. */
int sqlite_failure(sqlite3 *db, const char *doing, struct error *err);

DEFINE_CLEANUP(sqlite3 *, sqlite3_close_v2)
DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_finalize)
DEFINE_CLEANUP(char *, sqlite3_free)
