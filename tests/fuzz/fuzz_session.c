/* A session file from someone else, through the commands that read one.
 * Seeds: sessions */

#include <getopt.h>
#include <sqlite3.h>

#include "client/commands/commands.h"
#include "lib/base/text.h"
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

static void change_column(sqlite3 *db, unsigned *seed)
{
        static const char *const values[] = {
                "NULL",
                "0",
                "1",
                "2",
                "3",
                "7",
                "-1",
                "4294967295",
                "4294967296",
                "9223372036854775807",
                "''",
                "'kernel'",
                "'cycles'",
                "'instructions'",
                "CAST(x'1bff0a3b00c3' AS TEXT)",
                "printf('%.2000c', 'x')",
        };
        sqlite3_stmt *choice = NULL;
        _cleanup_free_ char *change = NULL;

        if (sqlite3_prepare_v2(
                    db,
                    "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c"
                    " WHERE t.type = 'table' LIMIT 1 OFFSET ?",
                    -1, &choice, NULL) == SQLITE_OK &&
            sqlite3_bind_int(choice, 1, rand_r(seed) % 200) == SQLITE_OK &&
            sqlite3_step(choice) == SQLITE_ROW) {
                const char *table = (const char *)sqlite3_column_text(choice, 0);
                const char *column = (const char *)sqlite3_column_text(choice, 1);
                const char *value = values[rand_r(seed) % ARRAY_SIZE(values)];

                change = text_format("UPDATE OR REPLACE %s SET %s = %s LIMIT 1 OFFSET %d", table,
                                     column, value, rand_r(seed) % 2 * (rand_r(seed) % 6));
        }
        sqlite3_finalize(choice);
        if (change)
                sqlite3_exec(db, change, NULL, NULL, NULL);
}

/* Changes to bytes seldom get past SQLite, so most are made to values. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
        sqlite3 *db;
        if (seed % 8 == 0)
                return LLVMFuzzerMutate(data, size, capacity);

        fuzz_check(sqlite3_open(":memory:", &db) == SQLITE_OK);
        sqlite3_int64 changed_size = size;
        if (sqlite3_deserialize(db, "main", data, size, capacity, 0) == SQLITE_OK) {
                change_column(db, &seed);
                sqlite3_serialize(db, "main", &changed_size, SQLITE_SERIALIZE_NOCOPY);
        }
        sqlite3_close(db);
        return changed_size > 0 ? MIN((size_t)changed_size, capacity) : size;
}

static void run(const struct command *command, const char *path, const char *line)
{
        _cleanup_(arguments_free) struct arguments arguments = { 0 };
        _cleanup_free_ char *words = text_format("%s -s %s %s", command->name, path, line);
        struct error err = { 0 };
        char *argv[16] = { 0 };
        int argc = 0;

        for (char *word = strtok(words, " "); word; word = strtok(NULL, " "))
                argv[argc++] = word;
        optind = 0;
        fuzz_check(arguments_parse(command, argc, argv, &arguments, &err) == 0);
        command->run(&arguments, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        /* SQLite resolves links, so a file in memory will not do. */
        _cleanup_free_ char *path = text_format("./input-%d.hotline", getpid());
        _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        fuzz_check(fd >= 0 && file_write_all(fd, data, size) == 0);

        run(&info_command, path, "");
        run(&report_command, path, "");
        run(&report_command, path, "--by process,thread,line,address --cum --format json");
        run(&report_command, path, "--by module,cpu --no-inline --hide work --format csv");
        run(&report_command, path, "--since @1 --by unit,container,host,line");
        run(&info_command, path, "--since @1700000001 --until @1700000009");
        run(&annotate_command, path, "dot --asm --since @1");
        run(&annotate_command, path, "dot");
        run(&tree_command, path, "--bottom-up");
        run(&graph_command, path, "");
        run(&threads_command, path, "");
        run(&threads_command, path, "--format json");
        run(&explain_command, path, "--format json");
        run(&report_command, path, "--by syscall,object --measure wall");
        run(&export_command, path, "--format folded -o -");
        unlink(path);
        return 0;
}
