#include "client/import/gcov.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        GCDA_MAGIC = 0x67636461,
        LARGEST_OUTPUT = 1 << 30
};

bool gcda_is(const void *data, size_t size)
{
        struct cursor cursor = cursor_over(data, size);
        return cursor_value(&cursor, uint32_t) == GCDA_MAGIC;
}

/* Records are a tag and a length, up to a tag of 0. GCC 12, which is "B2", added a checksum to the
 * header and went from words to bytes. A negative length stands for counters that are all 0. */
static struct cursor after_records(const void *data, size_t size)
{
        struct cursor cursor = cursor_over(data, size);

        cursor_take(&cursor, sizeof(uint32_t));
        bool is_recent = cursor_value(&cursor, uint32_t) >> 16 >= ('B' << 8 | '2');
        cursor_take(&cursor, (is_recent ? 2 : 1) * sizeof(uint32_t));

        while (cursor_value(&cursor, uint32_t) != 0) {
                int32_t length = cursor_value(&cursor, int32_t);
                cursor_take(&cursor, (size_t)MAX(length, 0) * (is_recent ? 1 : sizeof(uint32_t)));
        }
        return cursor;
}

bool gcda_is_whole(const void *data, size_t size)
{
        return !after_records(data, size).failed;
}

/* clang states a version of GCC. But it gives the last tag a length too, which GCC does not. */
bool gcda_is_from_clang(const void *data, size_t size)
{
        struct cursor cursor = after_records(data, size);

        return cursor_value(&cursor, uint32_t) == 0 && !cursor.failed && cursor.remaining == 0;
}

struct gcov_run {
        int status;
        char *output;
        size_t output_size;
        char *messages; /* its stderr */
};

static void gcov_run_free(struct gcov_run *run)
{
        free(run->output);
        free(run->messages);
}

static int run_gcov(const char *program, const char *path, struct gcov_run *run)
{
        const char *const argv[] = {
                program, "--json-format", "--stdout", "--branch-probabilities", "--", path, NULL
        };
        _cleanup_close_ int output = memfd_create("gcov", MFD_CLOEXEC);
        _cleanup_close_ int messages = memfd_create("gcov", MFD_CLOEXEC);
        posix_spawn_file_actions_t actions;
        pid_t pid;
        if (output < 0 || messages < 0)
                return negative_errno();

        /* check_run() recognises gcov's messages by their English words. */
        setenv("LC_ALL", "C", /* overwrite= */ true);
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&actions, messages, STDERR_FILENO);
        int r = -posix_spawnp(&pid, program, &actions, /* attrp= */ NULL, (char *const *)argv,
                              environ);
        posix_spawn_file_actions_destroy(&actions);
        if (r < 0)
                return r;

        if (TEMP_FAILURE_RETRY(waitpid(pid, &run->status, 0)) < 0)
                log_ignored(negative_errno(), /* err= */ NULL, "waiting for %s", program);
        if (lseek(output, 0, SEEK_SET) < 0 || lseek(messages, 0, SEEK_SET) < 0)
                return negative_errno();

        r = file_read_fd(output, LARGEST_OUTPUT, &run->output, &run->output_size);
        if (r < 0)
                return r;

        return file_read_fd(messages, LARGEST_OUTPUT, &run->messages, /* size= */ NULL);
}

/* gcov exits with 0 after several kinds of failure, so its messages are checked too. */
static int check_run(const char *path, struct gcov_run *run, struct error *err)
{
        const char *rebuild = "Delete it, and run the --coverage build again.";

        if (strstr(run->messages, "prefer")) {
                error_format(err, 0, "%s was made by another compiler than this gcov's", path);
                return error_remedy(err, -EBADMSG,
                                    "Name the gcov of that release of GCC, as in GCOV=gcov-13.");
        }
        if (strstr(run->messages, "mismatch") || strstr(run->messages, "unknown function")) {
                error_format(err, 0,
                             "%s does not match its .gcno file: they are of different builds",
                             path);
                return error_remedy(err, -EBADMSG, "%s", rebuild);
        }
        if (run->status == 0 && run->output_size > 0 && !strstr(run->messages, "corrupt") &&
            !strstr(run->messages, "not a gcov") && !strstr(run->messages, "unsolvable") &&
            !strstr(run->messages, "no functions found"))
                return 0;

        run->messages[strcspn(run->messages, "\n")] = '\0';
        error_format(err, 0, "gcov cannot read %s or its .gcno file: %.200s", path,
                     run->messages[0] ? run->messages : "it crashed");
        return error_remedy(err, -EBADMSG, "Build and run the program again.");
}

int gcda_import(const char *path, struct imported *out, struct error *err)
{
        _cleanup_(gcov_run_free) struct gcov_run run = { 0 };
        const char *program = getenv("GCOV") ?: "gcov";
        struct stat status;
        if (!text_ends_with(path, ".gcda"))
                return error_set(err, -EINVAL,
                                 "gcov will not read %s unless its name ends in .gcda", path);

        _cleanup_free_ char *notes =
                text_format("%.*sno", (int)(strlen(path) - strlen("da")), path);
        if (!notes)
                return error_no_memory(err);
        if (stat(notes, &status) < 0) {
                error_format(err, negative_errno(), "cannot open %s", notes);
                return error_remedy(err, -ENOENT,
                                    "The compiler wrote it with the object file; put it beside the "
                                    ".gcda file.");
        }

        int r = run_gcov(program, path, &run);
        if (r < 0) {
                error_format(err, r, "cannot run %s", program);
                return error_remedy(err, r,
                                    "Install GCC's gcov, name it in GCOV, or import the output of "
                                    "`gcov -b --json-format`.");
        }

        r = check_run(path, &run, err);
        if (r < 0)
                return r;

        return gcov_import_json(path, run.output, run.output_size, timespec_ns(status.st_mtim), out,
                                err);
}
