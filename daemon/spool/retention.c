#include "daemon/spool/retention.h"

#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "daemon/journal.h"
#include "lib/base/file.h"
#include "lib/base/spawn.h"
#include "lib/store/reader.h"

enum {
        FRESH_S = 60, /* its client may still be reading or moving it */
        PATIENCE_MS = 60000,
        UNPRIVILEGED_GROUP = 65534,
};

struct stored {
        uint32_t id;
        uint32_t part; /* of a series, or 0 */
        time_t written;
        uint64_t bytes;
};

typedef VECTOR(struct stored) stored_vector;

/* Returns the sum of their sizes. The folder may be the user's, so no link is followed. */
static uint64_t list_files(const char *folder, const char *suffix, uint32_t except_id,
                           stored_vector *files)
{
        _cleanup_vector_ u32_vector ids = { 0 };
        uint64_t total = 0;

        file_list_numbers(folder, suffix, &ids);
        vector_foreach(id, &ids) {
                char path[PATH_MAX + 32];
                struct stat status;

                snprintf(path, sizeof(path), "%s/%u%s", folder, *id, suffix);
                if (*id == except_id || lstat(path, &status) < 0 || !S_ISREG(status.st_mode))
                        continue;

                /* Blocks and not the size, which a sparse file could make wrap the sum. */
                uint64_t bytes = MIN((uint64_t)status.st_size, (uint64_t)status.st_blocks * 512);
                total += bytes;
                if (files)
                        vector_push(files, (struct stored){ *id, 0, status.st_mtime, bytes });
        }
        return total;
}

/* Sessions, and the parts of series. A series that is being recorded has its own budget, and is
 * left out of `files` and then of the sum. */
static uint64_t list_finished(const struct store_path *root, uid_t owner, stored_vector *files)
{
        struct store_path folder = store_folder(root, STORE_FINISHED, owner);
        uint64_t total = list_files(folder.text, SESSION_SUFFIX, 0, files);
        _cleanup_vector_ u32_vector ids = { 0 };

        file_list_numbers(folder.text, SERIES_SUFFIX, &ids);
        vector_foreach(id, &ids) {
                _cleanup_close_ int fd = open(store_series(root, STORE_FINISHED, owner, *id).text,
                                              O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
                size_t first = files ? files->count : 0;
                char link[32];

                if (fd < 0 ||
                    (files && access(store_series_request(root, owner, *id).text, F_OK) == 0))
                        continue;

                /* A process that is not dumpable cannot follow its own links, but has only the
                 * owner's rights. */
                snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
                total += list_files(files ? store_series(root, STORE_FINISHED, owner, *id).text
                                          : link,
                                    SESSION_SUFFIX, 0, files);
                for (size_t i = first; files && i < files->count; i++) {
                        files->items[i].part = files->items[i].id;
                        files->items[i].id = *id;
                }
        }
        return total;
}

uint64_t store_usage(const struct store_path *root, uid_t owner, uint32_t except_id)
{
        struct store_path live = store_folder(root, STORE_LIVE, owner);

        return list_finished(root, owner, NULL) +
               list_files(live.text, SESSION_SUFFIX, except_id, NULL) +
               list_files(live.text, SESSION_SUFFIX "-wal", except_id, NULL);
}

static int refuse_name(_unused_ void *context, const void *row)
{
        return ((const struct session_row *)row)->name ? -EEXIST : 0;
}

static bool is_surely_unnamed(const char *path)
{
        _cleanup_(session_reader_freep) struct session_reader *reader = NULL;
        struct error err = { 0 };

        return session_reader_open(path, &reader, &err) == 0 &&
               session_reader_scan(reader, TABLE_SESSION, refuse_name, NULL, &err) == 0;
}

static int compare_ids(const void *left, const void *right)
{
        const struct stored *a = left, *b = right;
        return COMPARE(a->id, b->id) ?: COMPARE(a->part, b->part);
}

static void remove_expired(const struct store_path *root, uid_t owner, uint64_t age_s,
                           uint64_t size_bytes)
{
        _cleanup_vector_ stored_vector files = { 0 };
        uint64_t total = list_finished(root, owner, &files);
        time_t now = time(NULL);

        vector_sort(&files, compare_ids);
        for (int pass = 0; pass < 2; pass++)
                vector_foreach(file, &files) {
                        struct store_path series = store_series(root, STORE_FINISHED, owner,
                                                                file->id),
                                          path = file->part ? store_part(&series, file->part)
                                                            : store_file(root, STORE_FINISHED,
                                                                         owner, file->id);
                        uint64_t own_age_s =
                                file->written < now ? (uint64_t)now - file->written : 0;
                        bool is_due = pass == 0 ? own_age_s > age_s
                                                : total > size_bytes && file != vector_last(&files);

                        if (!is_due || own_age_s < FRESH_S || !is_surely_unnamed(path.text) ||
                            unlink(path.text) < 0)
                                continue;
                        total -= file->bytes;
                        if (file->part && rmdir(series.text) < 0)
                                continue;
                        journal_write(
                                &(struct journal_entry){ LOG_INFO, "expire", &owner, file->id },
                                "session %u of user %u was removed for its %s", file->id, owner,
                                pass == 0 ? "age" : "size");
                }
}

/* The files are the user's to forge, so they are opened with the user's rights and no more. That
 * lets the user stop the process, so it has a deadline. */
static int remove_as_owner(const struct store_path *root, uid_t owner, uint64_t age_s,
                           uint64_t size_bytes)
{
        pid_t pid = fork();
        if (pid < 0)
                return negative_errno();
        if (pid == 0) {
                if (setgroups(0, NULL) < 0 ||
                    setresgid(UNPRIVILEGED_GROUP, UNPRIVILEGED_GROUP, UNPRIVILEGED_GROUP) < 0 ||
                    setresuid(owner, owner, owner) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
                    prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
                        _exit(EXIT_FAILURE);
                remove_expired(root, owner, age_s, size_bytes);
                _exit(EXIT_SUCCESS);
        }

        _cleanup_close_ int pidfd = process_fd_open(pid);
        int status = 0;
        if (poll(&(struct pollfd){ pidfd, POLLIN }, 1, PATIENCE_MS) <= 0)
                kill(pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
        return status == 0 ? 0 : -ECANCELED;
}

int retention_apply(const struct store_path *root, uint64_t age_s, uint64_t size_bytes,
                    struct error *err)
{
        _cleanup_vector_ u32_vector owners = { 0 };

        int failure = file_list_numbers(root->text, "", &owners);
        if (failure < 0)
                return error_system(err, failure, "cannot list %s", root->text);

        vector_foreach(owner, &owners) {
                int r = remove_as_owner(root, *owner, age_s, size_bytes);
                if (r < 0)
                        failure = error_system(err, r, "cannot remove old sessions of user %u",
                                               *owner);
        }
        return failure;
}
