#include "lib/store/writer.h"

#include <assert.h>
#include <fcntl.h>
#include <stdarg.h>

#include "lib/base/text.h"
#include "lib/store/schema.h"
#include "lib/store/upgrade.h"
#include "schema_sql.h"

enum {
        /* Rows without strings are inserted this many at a time, which halves the cost of each. */
        BATCH_ROWS = 32,

        /* A session with fewer nodes is sealed with smaller SQLite pages. */
        MOST_NODES_OF_SMALL = 100000,
};

struct batch {
        sqlite3_stmt *insert; /* NULL until the table has had that many */
        byte_vector rows;
};

struct session_writer {
        sqlite3 *db;
        sqlite3_stmt *inserts[TABLE_COUNT];
        struct batch batches[TABLE_COUNT];
        sqlite3_stmt *clear_locations;
        uint32_t last_ids[TABLE_COUNT];
        int failure; /* the first, as a negative errno, or 0 */
        struct error reason;
};

/* Takes the result of a call to SQLite, and keeps the first failure. Returns false if there is one,
 * whether from this call or from an earlier one. */
static bool check(struct session_writer *writer, int result)
{
        if (writer->failure)
                return false;
        if (result == SQLITE_OK || result == SQLITE_DONE || result == SQLITE_ROW)
                return true;

        if (result == SQLITE_NOMEM)
                writer->failure = error_no_memory(&writer->reason);
        else
                writer->failure =
                        sqlite_failure(writer->db, "cannot write the session", &writer->reason);
        return false;
}

static int outcome(const struct session_writer *writer, struct error *err)
{
        if (writer->failure)
                *err = writer->reason;
        return writer->failure;
}

/* Here and in prepare(), `sql` is NULL if memory ran out while it was built. */
static void execute(struct session_writer *writer, const char *sql)
{
        if (!writer->failure)
                check(writer, sql ? sqlite3_exec(writer->db, sql, NULL, NULL, NULL) : SQLITE_NOMEM);
}

/* Takes SQLite's formats, where %Q quotes a string. */
static void execute_format(struct session_writer *writer, const char *format, ...)
{
        va_list arguments;
        va_start(arguments, format);
        _cleanup_(sqlite3_freep) char *sql = sqlite3_vmprintf(format, arguments);
        va_end(arguments);
        execute(writer, sql);
}

static bool prepare(struct session_writer *writer, const char *sql, sqlite3_stmt **statement)
{
        if (writer->failure)
                return false;
        if (!sql)
                return check(writer, SQLITE_NOMEM);
        return check(writer, sqlite3_prepare_v2(writer->db, sql, -1, statement, NULL));
}

static void run(struct session_writer *writer, sqlite3_stmt *statement)
{
        check(writer, sqlite3_step(statement));
        sqlite3_reset(statement);
}

static bool prepare_insert(struct session_writer *writer, const struct table_schema *table,
                           size_t rows, sqlite3_stmt **statement)
{
        /* OR FAIL needs no journal to undo a part of the statement. */
        sqlite3_str *text = sqlite3_str_new(writer->db);
        sqlite3_str_appendf(text, "INSERT OR %s INTO %s (", rows > 1 ? "FAIL" : "REPLACE",
                            table->name);
        schema_append_columns(text, table, SESSION_FORMAT_VERSION);
        sqlite3_str_appendall(text, ") VALUES ");
        for (size_t row = 0; row < rows; row++) {
                sqlite3_str_appendall(text, row ? ", (?" : "(?");
                for (size_t i = 1; i < table->column_count; i++)
                        sqlite3_str_appendall(text, ", ?");
                sqlite3_str_appendall(text, ")");
        }

        _cleanup_(sqlite3_freep) char *insert = sqlite3_str_finish(text);
        return prepare(writer, insert, statement);
}

static void prepare_table(struct session_writer *writer, enum table which)
{
        const struct table_schema *table = &table_schemas[which];
        if (!prepare_insert(writer, table, 1, &writer->inserts[which]) ||
            table->columns[0].type != COLUMN_ID)
                return;

        _cleanup_(sqlite3_freep) char *select =
                sqlite3_mprintf("SELECT max(id) FROM %s", table->name);
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;
        if (prepare(writer, select, &statement) && check(writer, sqlite3_step(statement)))
                writer->last_ids[which] = sqlite3_column_int64(statement, 0);
}

static bool is_blank(struct session_writer *writer)
{
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;
        return prepare(writer, "SELECT 1 FROM sqlite_schema", &statement) &&
               sqlite3_step(statement) == SQLITE_DONE;
}

/* `journal` is SQLite's mode for a new session, or NULL for one that exists. */
static int open_writer(const char *path, const char *journal, struct session_writer **out,
                       struct error *err)
{
        _cleanup_(session_writer_freep) struct session_writer *writer = calloc(1, sizeof(*writer));
        if (!writer)
                return error_no_memory(err);

        if (check(writer, sqlite3_open_v2(path, &writer->db,
                                          SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL))) {
                sqlite3_busy_timeout(writer->db, 5000);
                sqlite3_db_config(writer->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
                sqlite3_db_config(writer->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
        }

        /* Without syncs a commit survives the death of the process, though not of the machine. */
        execute(writer, "PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY");
        if (journal) {
                execute_format(writer,
                               "PRAGMA page_size = 2048; PRAGMA journal_mode = %s; BEGIN;"
                               "PRAGMA application_id = %d; PRAGMA user_version = %d",
                               journal, SESSION_APPLICATION_ID, SESSION_FORMAT_VERSION);
                execute(writer, tables_sql);
                execute(writer, views_sql);
        } else {
                execute(writer, "BEGIN");
                if (is_blank(writer))
                        return error_set(err, -ENODATA, "%s is empty", path);
                if (!writer->failure)
                        writer->failure = upgrade_session(writer->db, &writer->reason);
        }

        for (enum table table = 0; table < TABLE_COUNT; table++)
                prepare_table(writer, table);
        prepare(writer, "DELETE FROM locations WHERE frame_id = ?", &writer->clear_locations);

        int r = outcome(writer, err);
        if (r < 0)
                return r;

        *out = take_pointer(writer);
        return 0;
}

int session_writer_create(const char *path, struct session_writer **out, struct error *err)
{
        return open_writer(path, "WAL", out, err);
}

int session_writer_create_unnamed(int *fd, struct session_writer **out, struct error *err)
{
        const char *folder = getenv("TMPDIR");
        if (!folder || folder[0] != '/')
                folder = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";

        _cleanup_free_ char *path = text_format("%s/hotline-XXXXXX", folder);
        if (!path)
                return error_no_memory(err);

        _cleanup_close_ int file = mkostemp(path, O_CLOEXEC);
        if (file < 0)
                return error_remedy(err, error_errno(err, "cannot make a file in %s", folder),
                                    "Set TMPDIR to a folder that you can write to.");

        int r = open_writer(path, "OFF", out, err);
        unlink(path);
        if (r < 0)
                return r;

        *fd = take_fd(file);
        return 0;
}

sqlite3 *session_writer_release(struct session_writer *writer)
{
        for (enum table table = 0; table < TABLE_COUNT; table++) {
                sqlite3_finalize(take_pointer(writer->inserts[table]));
                sqlite3_finalize(take_pointer(writer->batches[table].insert));
                vector_free(&writer->batches[table].rows);
        }
        sqlite3_finalize(take_pointer(writer->clear_locations));
        return take_pointer(writer->db);
}

int session_writer_open(const char *path, struct session_writer **out, struct error *err)
{
        return open_writer(path, /* journal= */ NULL, out, err);
}

void session_writer_keep_log(struct session_writer *writer)
{
        sqlite3_db_config(writer->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}

void session_writer_free(struct session_writer *writer)
{
        if (!writer)
                return;

        sqlite3_close_v2(session_writer_release(writer));
        free(writer);
}

static int bind_column(sqlite3_stmt *statement, int index, const struct column_schema *column,
                       const void *field)
{
        switch (column->type) {
        case COLUMN_TEXT:
                return sqlite3_bind_text(statement, index, *(const char *const *)field, -1,
                                         SQLITE_STATIC);
        case COLUMN_ENUM:
                return sqlite3_bind_text(statement, index,
                                         column->name_of(*(const uint32_t *)field), -1,
                                         SQLITE_STATIC);
        case COLUMN_BLOB: {
                const struct blob *blob = field;
                return sqlite3_bind_blob64(statement, index, blob->data, blob->size, SQLITE_STATIC);
        }
        case COLUMN_U64:
                if (column->may_be_null && *(const uint64_t *)field == NOT_MEASURED)
                        return sqlite3_bind_null(statement, index);
                return sqlite3_bind_int64(statement, index, *(const int64_t *)field);
        default:
                if (column->may_be_null && *(const uint32_t *)field == 0)
                        return sqlite3_bind_null(statement, index);
                return sqlite3_bind_int64(statement, index, *(const uint32_t *)field);
        }
}

static void insert(struct session_writer *writer, const struct table_schema *table,
                   sqlite3_stmt *statement, const uint8_t *rows, size_t count)
{
        int index = 0;

        for (const uint8_t *row = rows; row < rows + count * table->row_size;
             row += table->row_size)
                for (size_t i = 0; i < table->column_count && !writer->failure; i++)
                        check(writer, bind_column(statement, ++index, &table->columns[i],
                                                  row + table->columns[i].offset));
        if (!writer->failure)
                run(writer, statement);
}

static void flush_batch(struct session_writer *writer, enum table which)
{
        const struct table_schema *table = &table_schemas[which];
        struct batch *batch = &writer->batches[which];

        if (batch->rows.count < BATCH_ROWS * table->row_size)
                for (size_t offset = 0; offset < batch->rows.count; offset += table->row_size)
                        insert(writer, table, writer->inserts[which], batch->rows.items + offset,
                               1);
        else if (batch->insert || prepare_insert(writer, table, BATCH_ROWS, &batch->insert))
                insert(writer, table, batch->insert, batch->rows.items, BATCH_ROWS);
        batch->rows.count = 0;
}

static void flush_batches(struct session_writer *writer)
{
        for (enum table table = 0; table < TABLE_COUNT; table++)
                flush_batch(writer, table);
}

/* A row may wait in a batch if it has no strings, which the caller could free, and replaces no row.
 */
static bool may_batch(enum table table, bool is_new)
{
        return table == TABLE_SAMPLES || table == TABLE_LOCATIONS ||
               (is_new && (table == TABLE_NODES || table == TABLE_FRAMES || table == TABLE_WAITS));
}

uint32_t session_writer_put(struct session_writer *writer, enum table which, void *row)
{
        const struct table_schema *table = &table_schemas[which];
        byte_vector *waiting = &writer->batches[which].rows;
        uint32_t *id = table->columns[0].type == COLUMN_ID ? row : NULL;
        bool is_new = id && *id == 0;

        assert(writer->db); /* it has not been released */

        if (is_new)
                *id = ++writer->last_ids[which];

        if (!may_batch(which, is_new) || vector_append(waiting, row, table->row_size) < 0) {
                flush_batch(writer, which);
                insert(writer, table, writer->inserts[which], row, 1);
        } else if (waiting->count == BATCH_ROWS * table->row_size) {
                flush_batch(writer, which);
        }
        return id ? *id : 0;
}

void session_writer_put_rows(struct session_writer *writer, const struct session_rows *rows)
{
        for (enum table table = 0; table < TABLE_COUNT; table++) {
                const byte_vector *stored = &rows->tables[table];

                for (size_t i = 0; i < stored->count; i++)
                        session_writer_put(writer, table,
                                           stored->items + i * table_schemas[table].row_size);
        }
}

void session_writer_note(struct session_writer *writer, const char *format, ...)
{
        char text[512];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        execute_format(writer, "INSERT INTO notes (text) SELECT %Q EXCEPT SELECT text FROM notes",
                       text);
}

void session_writer_clear_locations(struct session_writer *writer, uint32_t frame_id)
{
        flush_batch(writer, TABLE_LOCATIONS);
        if (check(writer, sqlite3_bind_int64(writer->clear_locations, 1, frame_id)))
                run(writer, writer->clear_locations);
}

void session_writer_clear_source(struct session_writer *writer, uint32_t file_id)
{
        execute_format(writer, "DELETE FROM source_lines WHERE file_id = %u", file_id);
}

int session_writer_commit(struct session_writer *writer, struct error *err)
{
        assert(writer->db);

        flush_batches(writer);
        execute(writer, "COMMIT; BEGIN");
        return outcome(writer, err);
}

static void prepare_to_seal(struct session_writer *writer)
{
        flush_batches(writer);
        execute(writer,
                "UPDATE session SET state = 'interrupted' WHERE state IN ('recording', 'paused')");
        execute(writer, find_roots_sql);
        execute(writer, sum_up_sql);
}

int session_writer_seal(struct session_writer *writer, const char *path, struct error *err)
{
        prepare_to_seal(writer);
        /* Smaller pages waste less at their ends, and make a large session slower to read. */
        execute_format(writer, "COMMIT; PRAGMA page_size = %d; VACUUM INTO %Q; BEGIN",
                       writer->last_ids[TABLE_NODES] < MOST_NODES_OF_SMALL ? 1024 : 2048, path);
        return outcome(writer, err);
}

int session_writer_seal_in_place(struct session_writer *writer, struct error *err)
{
        prepare_to_seal(writer);
        execute(writer, "COMMIT; PRAGMA journal_mode = MEMORY; BEGIN");
        return outcome(writer, err);
}
