/* Reads a session, finished or live, as of one moment. The file is untrusted: every row that comes
 * out has its required fields, and refers only to rows that exist. A node's parent has a lower id
 * than the node, so there are no cycles. A file of an older format reads as a present one. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"
#include "lib/base/vector.h"
#include "lib/store/session_rows.h"

struct session_reader;

int session_reader_open(const char *path, struct session_reader **out, struct error *err);
void session_reader_free(struct session_reader *reader);
DEFINE_CLEANUP(struct session_reader *, session_reader_free)

/* Reads the database that session_writer_release() gave. It takes `db`, even if it fails. */
struct sqlite3;
int session_reader_adopt(struct sqlite3 *db, const char *name, struct session_reader **out,
                         struct error *err);

/* Takes rows that the caller has made, and so does not check them. They cannot be queried. */
int session_reader_of_rows(struct session_rows *rows, struct session_reader **out,
                           struct error *err);

/* `row` is the table's struct, and is valid during the call. A negative result ends the scan. */
typedef int (*row_visitor)(void *context, const void *row);

int session_reader_scan(struct session_reader *reader, enum table table, row_visitor visit,
                        void *context, struct error *err);

/* Fills an empty VECTOR() of the table's struct, with its strings in `arena`. Where the table has
 * ids, a zeroed row comes first, so that an id is an index. */
int session_reader_load(struct session_reader *reader, enum table table, void *vector,
                        struct arena *arena, struct error *err);

/* One value of a query's result. */
struct sql_value {
        enum {
                SQL_NULL,
                SQL_INTEGER,
                SQL_REAL,
                SQL_TEXT,
                SQL_BLOB
        } type;
        int64_t integer;
        double real;
        struct blob bytes; /* text is followed by a NUL */
};

struct sql_visitor {
        int (*column)(void *context, const char *name);
        int (*value)(void *context, const struct sql_value *value); /* row by row */
        void *context;
};

/* Runs one statement that a person wrote. It can change nothing, and open no other file. The reader
 * must not be from session_reader_of_rows(). */
int session_reader_query(struct session_reader *reader, const char *sql,
                         const struct sql_visitor *visitor, struct error *err);
