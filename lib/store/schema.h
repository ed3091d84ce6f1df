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
        COLUMN_ENUM, /* a number in the row, and its name in the file */
        COLUMN_BLOB,
};

struct column_schema {
        const char *name;
        size_t offset;
        const char *(*name_of)(uint32_t value); /* for an enum; NULL beyond its last value */
        enum column_type type;
        bool may_be_null;
        enum table refers_to;

        /* For a column that came after format 1: the format that brought it, and an SQL constant
         * for its value in older files. */
        int since_format;
        const char *default_sql;
};

struct table_schema {
        const char *name;
        const char *order; /* SQL for the order in which rows are read, if it matters */
        size_t row_size;
        const struct column_schema *columns;
        size_t column_count;
        int since_format; /* if it came after format 1. In older files it counts as empty */
};

extern const struct table_schema table_schemas[TABLE_COUNT];

/* Appends "a, b, c", with the default in place of each column that `format` lacks. */
void schema_append_columns(sqlite3_str *sql, const struct table_schema *table, int format);

/* Describes the connection's last failure after the words in `doing`, and returns an errno. */
int sqlite_failure(sqlite3 *db, const char *doing, struct error *err);

DEFINE_CLEANUP(sqlite3 *, sqlite3_close_v2)
DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_finalize)
DEFINE_CLEANUP(char *, sqlite3_free)
