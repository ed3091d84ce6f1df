#include "daemon/spool/retention.h"

#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "daemon/journal.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/spawn.h"
#include "lib/store/reader.h"

enum {
        FRESH_S = 60,       /* its client may still be reading or moving it */
        TIMEOUT_MS = 60000, /* for one user's files */
        UNPRIVILEGED_GROUP = 65534,
};

/* A finished session, or a part of a series. */
struct stored {
        uint32_t id;
        uint32_t part; /* of a series, or 0 */
        time_t written;
        uint64_t bytes;
        bool is_removed;
};

typedef VECTOR(struct stored) stored_vector;

/* Returns the sum of the files' sizes, and appends them to `files` unless that is NULL. The folder
 * may be the user's, so no link is followed. */
static uint64_t list_files(const char *folder, const char *suffix, uint32_t except_id,
                           stored_vector *files)
{
        _cleanup_vector_ u32_vector ids = { 0 };
        uint64_t total = 0;

        log_ignored(file_list_numbers(folder, suffix, &ids), /* err= */ NULL, "listing %s", folder);
        vector_foreach(id, &ids) {
                char path[PATH_MAX + 32];
                struct stat status;

                snprintf(path, sizeof(path), "%s/%u%s", folder, *id, suffix);
                if (*id == except_id || lstat(path, &status) < 0 || !S_ISREG(status.st_mode))
                        continue;

                /* A sparse file counts by its blocks. Its size could overflow the sum. */
                uint64_t bytes = MIN((uint64_t)status.st_size, (uint64_t)status.st_blocks * 512);
                total += bytes;
                if (!files)
                        continue;

                struct stored file = { .id = *id, .written = status.st_mtime, .bytes = bytes };
                log_ignored(vector_push(files, file), /* err= */ NULL, "listing %s", path);
        }
        return total;
}

/* Returns a descriptor of a series' finished folder, or -1 if it is none, as when it is a link. */
static int open_series(const struct store_path *folder)
{
        return open(folder->text, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Runs as root, so it reads the folder through its descriptor: the user could put a link in its
 * place. */
static uint64_t series_bytes(const struct store_path *root, uid_t owner, uint32_t id)
{
        struct store_path folder = store_series(root, STORE_FINISHED, owner, id);
        _cleanup_close_ int fd = open_series(&folder);
        if (fd < 0)
                return 0;

        char link[32];
        snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
        return list_files(link, SESSION_SUFFIX, /* except_id= */ 0, /* files= */ NULL);
}

/* Appends the parts of a series, and returns the sum of their sizes. One that is still being
 * recorded keeps to its own budget, and is left out. */
static uint64_t list_series(const struct store_path *root, uid_t owner, uint32_t id,
                            stored_vector *files)
{
        struct store_path folder = store_series(root, STORE_FINISHED, owner, id);
        _cleanup_close_ int fd = open_series(&folder);
        if (fd < 0 || access(store_series_request(root, owner, id).text, F_OK) == 0)
                return 0;

        /* This process is not dumpable, so it cannot use /proc/self/fd. The path is safe, because
         * it has only the owner's rights. */
        size_t first = files->count;
        uint64_t total = list_files(folder.text, SESSION_SUFFIX, /* except_id= */ 0, files);
        for (size_t i = first; i < files->count; i++) {
                files->items[i].part = files->items[i].id;
                files->items[i].id = id;
        }
        return total;
}

/* Returns the bytes of an owner's finished sessions and series. With `files`, it lists and counts
 * only those that retention may remove. */
static uint64_t list_finished(const struct store_path *root, uid_t owner, stored_vector *files)
{
        struct store_path folder = store_folder(root, STORE_FINISHED, owner);
        uint64_t total = list_files(folder.text, SESSION_SUFFIX, /* except_id= */ 0, files);
        _cleanup_vector_ u32_vector ids = { 0 };

        log_ignored(file_list_numbers(folder.text, SERIES_SUFFIX, &ids), /* err= */ NULL,
                    "listing %s", folder.text);
        vector_foreach(id, &ids)
                total += files ? list_series(root, owner, *id, files)
                               : series_bytes(root, owner, *id);
        return total;
}

uint64_t store_usage(const struct store_path *root, uid_t owner, uint32_t except_id)
{
        struct store_path live = store_folder(root, STORE_LIVE, owner);

        return list_finished(root, owner, /* files= */ NULL) +
               list_files(live.text, SESSION_SUFFIX, except_id, /* files= */ NULL) +
               list_files(live.text, SESSION_SUFFIX "-wal", except_id, /* files= */ NULL);
}

static int refuse_name(_unused_ void *context, const void *row)
{
        return ((const struct session_row *)row)->name ? -EEXIST : 0;
}

static bool is_surely_unnamed(const char *path)
{
        _cleanup_(session_reader_freep) struct session_reader *reader = NULL;
        struct error err = { 0 };

        int r = session_reader_open(path, &reader, &err);
        if (r < 0) {
                log_ignored(r, &err, "opening %s for retention", path);
                return false;
        }

        r = session_reader_scan(reader, TABLE_SESSION, refuse_name, /* context= */ NULL, &err);
        if (r != -EEXIST)
                log_ignored(r, &err, "reading %s for retention", path);
        return r == 0;
}

static int compare_ids(const void *left, const void *right)
{
        const struct stored *a = left, *b = right;
        return COMPARE(a->id, b->id) ?: COMPARE(a->part, b->part);
}

static uint64_t age_of(const struct stored *file, time_t now)
{
        return file->written < now ? (uint64_t)now - file->written : 0;
}

/* Removes a file, unless it is fresh or has a name. A series goes with its last part. `reason` is
 * for the journal. Returns whether the file was removed. */
static bool expire(const struct store_path *root, uid_t owner, const struct stored *file,
                   time_t now, const char *reason)
{
        struct store_path series = store_series(root, STORE_FINISHED, owner, file->id);
        struct store_path path = file->part ? store_part(&series, file->part)
                                            : store_file(root, STORE_FINISHED, owner, file->id);

        if (age_of(file, now) < FRESH_S || !is_surely_unnamed(path.text))
                return false;
        if (unlink(path.text) < 0) {
                log_ignored(negative_errno(), /* err= */ NULL, "removing %s", path.text);
                return false;
        }
        if (file->part && rmdir(series.text) < 0)
                return true;

        struct journal_entry entry = {
                .priority = LOG_INFO, .event = "expire", .user = &owner, .session = file->id
        };
        journal_write(&entry, "session %u of user %u was removed for its %s", file->id, owner,
                      reason);
        return true;
}

static void remove_expired(const struct store_path *root, uid_t owner, uint64_t age_s,
                           uint64_t size_bytes)
{
        _cleanup_vector_ stored_vector files = { 0 };
        uint64_t total = list_finished(root, owner, &files);
        time_t now = time(NULL);

        vector_sort(&files, compare_ids);
        vector_foreach(file, &files) {
                file->is_removed =
                        age_of(file, now) > age_s && expire(root, owner, file, now, "age");
                if (file->is_removed)
                        total -= file->bytes;
        }

        /* The newest file is never removed for its size. */
        vector_foreach(file, &files) {
                if (total <= size_bytes || file == vector_last(&files))
                        break;
                if (!file->is_removed && expire(root, owner, file, now, "size"))
                        total -= file->bytes;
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
        if (poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, TIMEOUT_MS) <= 0)
                kill(pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
        return status == 0 ? 0 : -ECANCELED;
}

int retention_apply(const struct store_path *root, uint64_t age_s, uint64_t size_bytes,
                    struct error *err)
{
        _cleanup_vector_ u32_vector owners = { 0 };

        int failure = file_list_numbers(root->text, /* suffix= */ "", &owners);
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
