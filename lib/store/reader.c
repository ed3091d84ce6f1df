#include "lib/store/reader.h"

#include <assert.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/vector.h"
#include "lib/store/schema.h"

struct session_reader {
        sqlite3 *db;
        char *path;
        int format;
        int64_t row_counts[TABLE_COUNT]; /* -1 until it is needed */
        struct scan *scan;               /* the one in progress */
        struct session_rows rows;        /* only where `db` is NULL */
};

struct scan {
        const struct session_reader *reader;
        enum table table;
        row_visitor visit;
        void *context;
        char *row;
        int64_t position; /* counts rows from 1 */
        int result;       /* of the last row's checks and visitor */
        struct error *err;
};

static int define_take_row(struct session_reader *reader);

static int damaged(const struct session_reader *reader, const char *how, struct error *err)
{
        return error_set(err, -EBADMSG, "%s is damaged: %s", reader->path, how);
}

static int not_a_session(const struct session_reader *reader, struct error *err)
{
        error_format(err, 0, "%s is not a hotline session", reader->path);
        return error_remedy(
                err, -EINVAL,
                "`hotline list` shows your sessions; `hotline record -o FILE` makes such a file.");
}

static int failure(const struct session_reader *reader, struct error *err)
{
        int result = sqlite3_errcode(reader->db);
        if (result == SQLITE_NOTADB)
                return not_a_session(reader, err);
        if (result == SQLITE_CORRUPT || result == SQLITE_ERROR)
                return damaged(reader, sqlite3_errmsg(reader->db), err);

        char doing[sizeof(err->message)];
        snprintf(doing, sizeof(doing), "cannot read %s", reader->path);
        return sqlite_failure(reader->db, doing, err);
}

static int query_number(struct session_reader *reader, const char *sql, int64_t *out,
                        struct error *err)
{
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;
        if (sqlite3_prepare_v2(reader->db, sql, -1, &statement, NULL) != SQLITE_OK ||
            sqlite3_step(statement) != SQLITE_ROW)
                return failure(reader, err);

        *out = sqlite3_column_int64(statement, 0);
        return 0;
}

static int check_format(struct session_reader *reader, struct error *err)
{
        int64_t application_id = 0, version = 0;

        int r = query_number(reader, "PRAGMA application_id", &application_id, err);
        if (r < 0)
                return r;
        if (application_id != SESSION_APPLICATION_ID)
                return not_a_session(reader, err);

        r = query_number(reader, "PRAGMA user_version", &version, err);
        if (r < 0)
                return r;

        if (version > SESSION_FORMAT_VERSION) {
                error_format(err, 0,
                             "%s is from a newer version of hotline (format %lld; this one reads "
                             "up to %d)",
                             reader->path, (long long)version, SESSION_FORMAT_VERSION);
                return error_remedy(err, -EPROTONOSUPPORT, "Upgrade hotline to read it.");
        }
        if (version < 1)
                return damaged(reader, "it has no format version", err);

        reader->format = (int)version;
        for (enum table table = 0; table < TABLE_COUNT; table++)
                if (table_schemas[table].since_format > reader->format)
                        reader->row_counts[table] = 0;
        return 0;
}

/* Guards the connection against a hostile file, and opens the transaction that every read shares.
 */
static int begin(struct session_reader *reader, struct error *err)
{
        memset(reader->row_counts, -1, sizeof(reader->row_counts));

        /* A view in the place of a table could run for ever. */
        sqlite3_db_config(reader->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
        sqlite3_db_config(reader->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
        sqlite3_db_config(reader->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
        sqlite3_db_config(reader->db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
        sqlite3_limit(reader->db, SQLITE_LIMIT_ATTACHED, 0);
        sqlite3_limit(reader->db, SQLITE_LIMIT_LENGTH, 64 << 20);
        sqlite3_busy_timeout(reader->db, 5000);
        if (define_take_row(reader) != SQLITE_OK ||
            (sqlite3_get_autocommit(reader->db) &&
             sqlite3_exec(reader->db, "BEGIN", NULL, NULL, NULL) != SQLITE_OK))
                return failure(reader, err);
        return check_format(reader, err);
}

int session_reader_adopt(sqlite3 *db, const char *name, struct session_reader **out,
                         struct error *err)
{
        _cleanup_(sqlite3_close_v2p) sqlite3 *owned = db;
        _cleanup_(session_reader_freep) struct session_reader *reader = calloc(1, sizeof(*reader));
        if (!reader || !(reader->path = strdup(name)))
                return error_no_memory(err);

        reader->db = take_pointer(owned);
        int r = begin(reader, err);
        if (r < 0)
                return r;

        *out = take_pointer(reader);
        return 0;
}

int session_reader_of_rows(struct session_rows *rows, struct session_reader **out,
                           struct error *err)
{
        struct session_reader *reader = calloc(1, sizeof(*reader));
        if (!reader)
                return error_no_memory(err);

        reader->rows = *rows;
        *rows = (struct session_rows){ 0 };
        *out = reader;
        return 0;
}

int session_reader_open(const char *path, struct session_reader **out, struct error *err)
{
        struct stat status;
        if (stat(path, &status) < 0 || access(path, R_OK) < 0)
                return error_errno(err, "cannot read %s", path);
        if (!S_ISREG(status.st_mode))
                return error_set(err, -EINVAL,
                                 "%s is not a hotline session: it is not a regular file", path);

        _cleanup_(session_reader_freep) struct session_reader *reader = calloc(1, sizeof(*reader));
        if (!reader || !(reader->path = strdup(path)))
                return error_no_memory(err);

        /* SQLite gives names such as "file:x" and ":memory:" meanings of their own. */
        _cleanup_free_ char *plain = text_format("%s%s", path[0] == '/' ? "" : "./", path);
        if (!plain)
                return error_no_memory(err);
        if (sqlite3_open_v2(plain, &reader->db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL) !=
            SQLITE_OK)
                return failure(reader, err);

        int r = begin(reader, err);
        if (r < 0)
                return r;

        *out = take_pointer(reader);
        return 0;
}

void session_reader_free(struct session_reader *reader)
{
        if (!reader)
                return;

        sqlite3_close_v2(reader->db);
        session_rows_free(&reader->rows);
        free(reader->path);
        free(reader);
}

static int count_rows(struct session_reader *reader, enum table table, struct error *err)
{
        if (reader->row_counts[table] >= 0)
                return 0;

        char sql[64];
        snprintf(sql, sizeof(sql), "SELECT count(*) FROM %s NOT INDEXED",
                 table_schemas[table].name);
        return query_number(reader, sql, &reader->row_counts[table], err);
}

/* This function and the next three fill a row's field, and return false if its value is impossible.
 */
static bool read_null(const struct column_schema *column, void *field)
{
        if (column->type == COLUMN_U64)
                *(uint64_t *)field = NOT_MEASURED;
        else if (column->type == COLUMN_TEXT)
                *(const char **)field = NULL;
        else if (column->type != COLUMN_BLOB)
                *(uint32_t *)field = 0;
        return column->may_be_null;
}

static inline bool read_number(const struct scan *scan, const struct column_schema *column,
                               int64_t number, void *field)
{
        if (column->type == COLUMN_U64) {
                *(uint64_t *)field = number;
                return number >= 0;
        }

        *(uint32_t *)field = number;
        if (column->type == COLUMN_ID)
                return number == scan->position;
        if (column->type == COLUMN_U32)
                return number >= 0 && number <= UINT32_MAX;

        /* Within one table a row refers only to an earlier one, which rules out cycles. */
        if (column->refers_to == scan->table)
                return number >= 1 && number < scan->position;
        return number >= 1 && number <= scan->reader->row_counts[column->refers_to];
}

static bool read_enum(const struct column_schema *column, const char *name, uint32_t *field)
{
        for (*field = 0; name && column->name_of(*field); ++*field)
                if (text_equal(name, column->name_of(*field)))
                        return true;
        return false;
}

static bool read_column(const struct scan *scan, const struct column_schema *column,
                        sqlite3_value *value, void *field)
{
        int type = sqlite3_value_type(value);
        if (type == SQLITE_NULL)
                return read_null(column, field);

        if (column->type == COLUMN_TEXT) {
                *(const char **)field = (const char *)sqlite3_value_text(value);
                return *(const char **)field;
        }
        if (column->type == COLUMN_ENUM)
                return read_enum(column, (const char *)sqlite3_value_text(value), field);
        if (column->type == COLUMN_BLOB) {
                *(struct blob *)field =
                        (struct blob){ sqlite3_value_blob(value), sqlite3_value_bytes(value) };
                return type == SQLITE_BLOB;
        }
        return type == SQLITE_INTEGER &&
               read_number(scan, column, sqlite3_value_int64(value), field);
}

static int impossible(const struct scan *scan, const struct column_schema *column)
{
        return error_set(scan->err, -EBADMSG, "%s is damaged: row %lld of %s has an impossible %s",
                         scan->reader->path, (long long)scan->position,
                         table_schemas[scan->table].name, column->name);
}

static int read_row(struct scan *scan, sqlite3_value **values)
{
        const struct table_schema *table = &table_schemas[scan->table];

        scan->position++;
        for (size_t i = 0; i < table->column_count; i++)
                if (!read_column(scan, &table->columns[i], values[i],
                                 scan->row + table->columns[i].offset))
                        return impossible(scan, &table->columns[i]);
        return scan->visit(scan->context, scan->row);
}

static void take_row(sqlite3_context *call, _unused_ int count, sqlite3_value **values)
{
        const struct session_reader *reader = sqlite3_user_data(call);

        /* A statement that a person wrote runs outside any scan. */
        if (!reader->scan) {
                sqlite3_result_error(call, "no such function: take_row", -1);
                return;
        }

        reader->scan->result = read_row(reader->scan, values);
        if (reader->scan->result < 0)
                sqlite3_result_error_code(call, SQLITE_ABORT);
}

static void end_rows(_unused_ sqlite3_context *call)
{
}

/* Rows reach an aggregate function much faster than they come out of sqlite3_step(). */
static int define_take_row(struct session_reader *reader)
{
        return sqlite3_create_function(reader->db, "take_row", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY,
                                       reader, /* xFunc= */ NULL, take_row, end_rows);
}

static int scan_with_sql(struct session_reader *reader, struct scan *scan)
{
        const struct table_schema *table = &table_schemas[scan->table];
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;

        sqlite3_str *text = sqlite3_str_new(reader->db);
        sqlite3_str_appendall(text, "SELECT take_row(");
        schema_append_columns(text, table, reader->format);
        /* A table with ids is stored in their order, and read_number() checks that. */
        if (table->order && !text_equal(table->order, "id"))
                sqlite3_str_appendf(text, ") FROM (SELECT * FROM %s ORDER BY %s)", table->name,
                                    table->order);
        else
                sqlite3_str_appendf(text, ") FROM %s NOT INDEXED", table->name);

        _cleanup_(sqlite3_freep) char *sql = sqlite3_str_finish(text);
        if (!sql)
                return error_no_memory(scan->err);
        if (sqlite3_prepare_v2(reader->db, sql, -1, &statement, NULL) != SQLITE_OK)
                return failure(reader, scan->err);

        /* A visitor may scan another table. */
        struct scan *outer = reader->scan;
        reader->scan = scan;
        int result = sqlite3_step(statement);
        reader->scan = outer;
        if (scan->result < 0)
                return scan->result;
        return result == SQLITE_ROW ? 0 : failure(reader, scan->err);
}

static int scan_in_memory(const struct session_rows *rows, enum table table, row_visitor visit,
                          void *context)
{
        for (size_t i = 0; i < rows->tables[table].count; i++) {
                int r = visit(context,
                              rows->tables[table].items + i * table_schemas[table].row_size);
                if (r < 0)
                        return r;
        }
        return 0;
}

int session_reader_scan(struct session_reader *reader, enum table which, row_visitor visit,
                        void *context, struct error *err)
{
        if (!reader->db)
                return scan_in_memory(&reader->rows, which, visit, context);

        const struct table_schema *table = &table_schemas[which];
        if (table->since_format > reader->format)
                return 0;

        for (size_t i = 0; i < table->column_count; i++) {
                const struct column_schema *column = &table->columns[i];
                if (column->type != COLUMN_REFERENCE || column->refers_to == which)
                        continue;

                int r = count_rows(reader, column->refers_to, err);
                if (r < 0)
                        return r;
        }

        _cleanup_free_ char *row = calloc(1, table->row_size);
        if (!row)
                return error_no_memory(err);

        struct scan scan = {
                .reader = reader,
                .table = which,
                .visit = visit,
                .context = context,
                .row = row,
                .err = err,
        };
        int r = scan_with_sql(reader, &scan);
        if (r < 0)
                return r;

        /* References were checked against the count, which in a damaged file may differ. */
        if (reader->row_counts[which] >= 0 && reader->row_counts[which] != scan.position)
                return damaged(reader, "a table has lost rows", err);
        reader->row_counts[which] = scan.position;
        return 0;
}

struct loading {
        enum table table;
        size_t row_size;
        void *vector;
        struct arena *arena; /* NULL if the table has only numbers */
};

static int keep_numbers(void *context, const void *row)
{
        const struct loading *loading = context;
        return vector_push_sized(loading->vector, row, loading->row_size);
}

static int keep_row(void *context, const void *row)
{
        const struct loading *loading = context;
        const byte_vector *rows = loading->vector;

        int r = keep_numbers(context, row);
        if (r < 0)
                return r;

        void *kept = rows->items + (rows->count - 1) * loading->row_size;
        return row_keep_strings(loading->table, kept, loading->arena);
}

int session_reader_load(struct session_reader *reader, enum table which, void *vector,
                        struct arena *arena, struct error *err)
{
        const struct table_schema *table = &table_schemas[which];
        struct loading loading = { .table = which, .row_size = table->row_size, .vector = vector };

        assert(((const struct any_vector *)vector)->count == 0);

        for (size_t i = 0; i < table->column_count; i++)
                if (table->columns[i].type == COLUMN_TEXT || table->columns[i].type == COLUMN_BLOB)
                        loading.arena = arena;
        if (table->columns[0].type == COLUMN_ID &&
            vector_append_sized(vector, /* items= */ NULL, 1, table->row_size) < 0)
                return error_no_memory(err);
        return session_reader_scan(reader, which, loading.arena ? keep_row : keep_numbers, &loading,
                                   err);
}

static struct sql_value sql_value_of(sqlite3_value *value)
{
        struct sql_value out = { .type = SQL_NULL };

        switch (sqlite3_value_type(value)) {
        case SQLITE_INTEGER:
                out.type = SQL_INTEGER;
                out.integer = sqlite3_value_int64(value);
                break;
        case SQLITE_FLOAT:
                out.type = SQL_REAL;
                out.real = sqlite3_value_double(value);
                break;
        case SQLITE_TEXT:
                out.type = SQL_TEXT;
                out.bytes.data = sqlite3_value_text(value) ?: (const uint8_t *)"";
                out.bytes.size = sqlite3_value_bytes(value);
                break;
        case SQLITE_BLOB:
                out.type = SQL_BLOB;
                out.bytes.data = sqlite3_value_blob(value);
                out.bytes.size = sqlite3_value_bytes(value);
                break;
        default:
                break;
        }
        return out;
}

static int query_failure(const struct session_reader *reader, struct error *err)
{
        if (sqlite3_errcode(reader->db) != SQLITE_ERROR)
                return failure(reader, err);

        error_format(err, 0, "SQL: %s", sqlite3_errmsg(reader->db));
        return error_remedy(err, -EINVAL, "`hotline sql --help` lists the views and tables.");
}

static int prepare_query(struct session_reader *reader, const char *sql, sqlite3_stmt **statement,
                         struct error *err)
{
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *second = NULL;
        const char *rest;

        sqlite3_db_config(reader->db, SQLITE_DBCONFIG_ENABLE_VIEW, 1, NULL);
        sqlite3_db_config(reader->db, SQLITE_DBCONFIG_DQS_DML, 1, NULL);
        if (sqlite3_prepare_v2(reader->db, sql, -1, statement, &rest) != SQLITE_OK)
                return query_failure(reader, err);

        if (!*statement || sqlite3_prepare_v2(reader->db, rest, -1, &second, NULL) != SQLITE_OK ||
            second)
                return error_set(err, -EINVAL, "give exactly one SQL statement");
        if (!sqlite3_stmt_readonly(*statement) || sqlite3_column_count(*statement) == 0) {
                error_format(err, 0, "sessions are read-only, and this statement is not a query");
                return error_remedy(err, -EROFS,
                                    "To change one, work on a copy with the sqlite3 shell.");
        }
        return 0;
}

int session_reader_query(struct session_reader *reader, const char *sql,
                         const struct sql_visitor *visitor, struct error *err)
{
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;

        assert(reader->db);

        int r = prepare_query(reader, sql, &statement, err);
        if (r < 0)
                return r;

        int columns = sqlite3_column_count(statement);
        for (int i = 0; i < columns; i++) {
                r = visitor->column(visitor->context, sqlite3_column_name(statement, i) ?: "");
                if (r < 0)
                        return r;
        }

        int result;
        while ((result = sqlite3_step(statement)) == SQLITE_ROW)
                for (int i = 0; i < columns; i++) {
                        struct sql_value value = sql_value_of(sqlite3_column_value(statement, i));

                        r = visitor->value(visitor->context, &value);
                        if (r < 0)
                                return r;
                }
        return result == SQLITE_DONE ? 0 : query_failure(reader, err);
}
