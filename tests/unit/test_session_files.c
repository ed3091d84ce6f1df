/* Fails the first write of a session, then the second, and so on, and the same for allocations. */

#include <sqlite3.h>

#include "daemon/spool/session_files.h"
#include "lib/base/text.h"
#include "lib/store/schema.h"
#include "tests/unit/folders.h"
#include "tests/unit/unit.h"

enum {
        COMMITS = 3,
        ROWS_PER_COMMIT = 20
};

enum fault_kind {
        FAULT_NONE,
        FAULT_WRITE,
        FAULT_ALLOCATION
};

static struct {
        enum fault_kind kind;
        long calls_left;
        bool persists;
        bool has_struck;
} fault;

static sqlite3_mem_methods real_memory;

static bool strikes(enum fault_kind kind)
{
        if (fault.kind != kind || fault.calls_left-- > 0 || (fault.has_struck && !fault.persists))
                return false;
        return fault.has_struck = true;
}

static ssize_t failing_pwrite(int fd, const void *data, size_t size, off_t offset)
{
        if (!strikes(FAULT_WRITE))
                return pwrite(fd, data, size, offset);
        errno = ENOSPC;
        return -1;
}

static void *failing_malloc(int size)
{
        return strikes(FAULT_ALLOCATION) ? NULL : real_memory.xMalloc(size);
}

static void *failing_realloc(void *pointer, int size)
{
        return strikes(FAULT_ALLOCATION) ? NULL : real_memory.xRealloc(pointer, size);
}

static int install_faults(_unused_ void **state)
{
        sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real_memory);
        sqlite3_mem_methods memory = real_memory;
        memory.xMalloc = failing_malloc;
        memory.xRealloc = failing_realloc;
        sqlite3_config(SQLITE_CONFIG_MALLOC, &memory);

        /* SQLite uses whichever of the two it was built with. */
        sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
        vfs->xSetSystemCall(vfs, "pwrite", (sqlite3_syscall_ptr)failing_pwrite);
        vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)failing_pwrite);
        return 0;
}

/* Writes a session as a recorder does. Returns the number of commits that were said to have
 * succeeded. */
static int record(const struct store_path *root)
{
        struct session_row head = { .number = 1,
                                    .state = "recording",
                                    .mode = "launch",
                                    .target = "",
                                    .unwind = "auto",
                                    .cpus = "",
                                    .host = "",
                                    .kernel = "",
                                    .architecture = "",
                                    .version = "" };
        struct live_session session;
        struct error err = { 0 };
        int commits = 0;

        session = (struct live_session){
                .root = *root, .owner = geteuid(), .owner_group = getegid(), .lock_fd = -1
        };
        int r = live_session_create(&session, &err);
        while (r == 0 && commits < COMMITS) {
                session_writer_put(session.writer, TABLE_SESSION, &head);
                for (int i = 0; i < ROWS_PER_COMMIT; i++)
                        session_writer_put(
                                session.writer, TABLE_PROCESSES,
                                &(struct process_row){ .pid = i,
                                                       .name = "a name that is long enough for a "
                                                               "commit to need a new page" });
                r = session_writer_commit(session.writer, &err);
                commits += r == 0;
        }
        assert_true(r == 0 || err.message[0]);

        if (commits == 0)
                live_session_discard(&session);
        else if (live_session_seal(&session, &err) < 0)
                assert_true(err.message[0]);
        return commits;
}

static int ask(sqlite3 *db, const char *sql)
{
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *statement = NULL;

        assert_int_equal(sqlite3_prepare_v2(db, sql, -1, &statement, NULL), SQLITE_OK);
        assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
        return sqlite3_column_int(statement, 0);
}

/* A commit that was reported as failed may have reached the file all the same, but only whole. */
static void check_file(const char *path, int commits)
{
        _cleanup_(sqlite3_close_v2p) sqlite3 *db = NULL;

        assert_int_equal(sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY, NULL), SQLITE_OK);
        assert_true(ask(db, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"));
        assert_true(ask(db, "SELECT journal_mode = 'delete' FROM pragma_journal_mode"));
        assert_true(ask(db, "SELECT state = 'interrupted' FROM session"));

        int rows = ask(db, "SELECT count(*) FROM processes");
        assert_int_equal(rows % ROWS_PER_COMMIT, 0);
        assert_in_range(rows / ROWS_PER_COMMIT, commits, commits + 1);
}

/* Returns about how many calls there were to fail. */
static long fail_each_call(enum fault_kind kind, bool persists, long stride)
{
        for (long call = 0;; call += stride) {
                struct store_path root = { "/dev/shm/hotline-faults-XXXXXX" };
                struct error err = { 0 };
                assert_non_null(mkdtemp(root.text));

                fault = (__typeof__(fault)){ .kind = kind,
                                             .calls_left = call,
                                             .persists = persists };
                int commits = record(&root);
                fault.kind = FAULT_NONE;

                assert_int_equal(live_sessions_recover(&root, &err), 0);
                if (commits > 0)
                        check_file(store_file(&root, STORE_FINISHED, geteuid(), 1).text, commits);
                assert_true(rmdir(store_folder(&root, STORE_LIVE, geteuid()).text) == 0);
                remove_folder(root.text);

                if (!fault.has_struck) {
                        assert_int_equal(commits, COMMITS);
                        return call;
                }
        }
}

TEST(any_one_write_may_fail)
{
        assert_true(fail_each_call(FAULT_WRITE, /* persists= */ false, /* stride= */ 1) > 50);
}

TEST(every_write_may_fail_from_any_one_on)
{
        assert_true(fail_each_call(FAULT_WRITE, /* persists= */ true, /* stride= */ 1) > 50);
}

TEST(any_one_allocation_may_fail)
{
        /* Most are SQLite's, as it parses the schema, and to fail every one takes over a minute. */
        long stride = getenv("HOTLINE_TEST_EXHAUSTIVE") ? 1 : 13;

        assert_true(fail_each_call(FAULT_ALLOCATION, /* persists= */ false, stride) > 1000);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(any_one_write_may_fail),
                cmocka_unit_test(every_write_may_fail_from_any_one_on),
                cmocka_unit_test(any_one_allocation_may_fail),
        };
        return cmocka_run_group_tests(tests, install_faults, NULL);
}
