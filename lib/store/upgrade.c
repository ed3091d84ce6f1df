#include "lib/store/upgrade.h"

#include <stdarg.h>

#include "lib/store/schema.h"
#include "schema_sql.h"

/* Every function here returns a result code of SQLite. */

/* Takes SQLite's formats, where %w quotes a name. */
static int execute(sqlite3 *db, const char *format, ...)
{
        va_list arguments;

        va_start(arguments, format);
        _cleanup_(sqlite3_freep) char *sql = sqlite3_vmprintf(format, arguments);
        va_end(arguments);
        return sql ? sqlite3_exec(db, sql, NULL, NULL, NULL) : SQLITE_NOMEM;
}

static int read_format(sqlite3 *db, int *out)
{
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;

        int r = sqlite3_prepare_v2(db, "PRAGMA user_version", -1, &statement, NULL);
        if (r != SQLITE_OK)
                return r;

        r = sqlite3_step(statement);
        *out = sqlite3_column_int(statement, 0);
        return r == SQLITE_ROW ? SQLITE_OK : r;
}

/* With `column` NULL, whether it has the table. */
static bool has_column(sqlite3 *db, const char *table, const char *column)
{
        return sqlite3_table_column_metadata(db, "main", table, column, NULL, NULL, NULL, NULL,
                                             NULL) == SQLITE_OK;
}

/* Takes a row of the present schema: the type of a table or a view, its name, and its SQL. */
static int take_definition(void *db, _unused_ int count, char **row, _unused_ char **titles)
{
        const char *type = row[0], *name = row[1], *sql = row[2];

        if (sqlite3_stricmp(type, "view") == 0)
                return execute(db, "DROP VIEW IF EXISTS \"%w\"; %s", name, sql);
        return has_column(db, name, /* column= */ NULL) ? SQLITE_OK : execute(db, "%s", sql);
}

/* The definitions come from an empty session, so that schema/ is the only place that has them. */
static int add_tables_and_views(sqlite3 *db)
{
        _cleanup_(sqlite3_close_v2p) sqlite3 *empty = NULL;

        if (sqlite3_open(":memory:", &empty) != SQLITE_OK ||
            execute(empty, "%s%s", tables_sql, views_sql) != SQLITE_OK)
                return SQLITE_NOMEM;

        return sqlite3_exec(empty, "SELECT type, name, sql FROM sqlite_schema WHERE sql NOT NULL",
                            take_definition, db, NULL);
}

static int add_column(sqlite3 *db, const struct table_schema *table,
                      const struct column_schema *column)
{
        const char *type = "INTEGER";
        bool refers = column->type == COLUMN_REFERENCE;

        if (column->type == COLUMN_TEXT || column->type == COLUMN_ENUM)
                type = "TEXT";
        else if (column->type == COLUMN_BLOB)
                type = "BLOB";

        return execute(db, "ALTER TABLE %s ADD COLUMN %s %s %s DEFAULT %s %s %s", table->name,
                       column->name, type, column->may_be_null ? "" : "NOT NULL",
                       column->default_sql, refers ? "REFERENCES" : "",
                       refers ? table_schemas[column->refers_to].name : "");
}

static int upgrade_if_older(sqlite3 *db)
{
        int format;

        int r = read_format(db, &format);
        if (r != SQLITE_OK || format >= SESSION_FORMAT_VERSION)
                return r;

        r = add_tables_and_views(db);
        if (r != SQLITE_OK)
                return r;

        for (const struct table_schema *table = table_schemas; table < table_schemas + TABLE_COUNT;
             table++)
                for (size_t i = 0; i < table->column_count; i++) {
                        const struct column_schema *column = &table->columns[i];
                        if (column->since_format <= format ||
                            has_column(db, table->name, column->name))
                                continue;

                        r = add_column(db, table, column);
                        if (r != SQLITE_OK)
                                return r;
                }

        return execute(db, "PRAGMA user_version = %d", SESSION_FORMAT_VERSION);
}

int upgrade_session(sqlite3 *db, struct error *err)
{
        int r = upgrade_if_older(db);

        if (r == SQLITE_NOMEM)
                return error_no_memory(err);
        return r == SQLITE_OK ? 0 : sqlite_failure(db, "cannot upgrade the session", err);
}
