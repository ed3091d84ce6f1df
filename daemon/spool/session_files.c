#include "daemon/spool/session_files.h"

#include <acl/libacl.h>
#include <assert.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/statvfs.h>

#include "daemon/journal.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#define SEALING_SUFFIX "-sealed"
#define RESERVE_SUFFIX "-reserve"

/* Enough to move a full log into the database, and to add a note. */
enum {
        RESERVE_BYTES = 4 << 20
};

/* The suffixes of the files that may lie beside a live session's own. */
static const char *const companions[] = {
        "-wal", "-shm", "-journal", SEALING_SUFFIX, (SEALING_SUFFIX "-journal"), RESERVE_SUFFIX
};

static struct store_path folder_of(const struct live_session *session, enum store_area area)
{
        return session->is_of_series
                       ? store_series(&session->root, area, session->owner, session->id)
                       : store_folder(&session->root, area, session->owner);
}

struct store_path live_session_path(const struct live_session *session, enum store_area area)
{
        struct store_path folder = folder_of(session, area);
        return session->is_of_series
                       ? store_part(&folder, session->part)
                       : store_file(&session->root, area, session->owner, session->id);
}

static struct store_path live_path(const struct live_session *session, const char *suffix)
{
        struct store_path path = live_session_path(session, STORE_LIVE);
        size_t used = strlen(path.text);

        text_copy(path.text + used, sizeof(path.text) - used, suffix);
        return path;
}

/* Follows no link: one in a user's folder could lead to a file system that never answers. */
static bool exists(const char *path)
{
        struct stat status;
        return lstat(path, &status) == 0;
}

static struct store_path finished_path(const struct live_session *session)
{
        return live_session_path(session, STORE_FINISHED);
}

uint64_t live_session_bytes(const struct live_session *session)
{
        struct stat file = { 0 }, log = { 0 };

        fstat(session->lock_fd, &file);
        stat(live_path(session, "-wal").text, &log);
        return file.st_size + log.st_size;
}

int store_explain_failure(const struct store_path *root, int code, struct error *err)
{
        error_format(err, code, "cannot write to the store %s", root->text);
        return error_remedy(err, code,
                            code == -ENOSPC || code == -EDQUOT
                                    ? "Make room there; `hotline rm` removes sessions."
                                    : "Set HOTLINE_DIR to a folder that can be written.");
}

/* Returns the descriptor of last-id, whose lock also covers the making of a live file. */
static int lock_store(const struct store_path *root)
{
        _cleanup_free_ char *path = text_format("%s/last-id", root->text);
        if (!path)
                return -ENOMEM;

        _cleanup_close_ int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
                return negative_errno();
        return take_fd(fd);
}

static bool is_id_taken(const struct live_session *session)
{
        for (enum store_area area = STORE_FINISHED; area <= STORE_LIVE; area++)
                if (exists(store_file(&session->root, area, session->owner, session->id).text) ||
                    exists(store_series(&session->root, area, session->owner, session->id).text))
                        return true;
        return false;
}

static int take_next_id(struct live_session *session, int last_id_fd)
{
        char text[16] = "";
        if (pread(last_id_fd, text, sizeof(text) - 1, 0) < 0)
                return negative_errno();

        /* last-id may have been lost, and an id must not be given twice. */
        session->id = strtoul(text, NULL, 10) + 1;
        while (is_id_taken(session))
                session->id++;

        int length = snprintf(text, sizeof(text), "%u\n", session->id);
        if (pwrite(last_id_fd, text, length, 0) != length)
                return negative_errno();
        return 0;
}

/* Where the file system has no ACLs, a session cannot be read by its owner until it is finished. */
static int let_owner_read(const char *folder, uid_t owner)
{
        char text[64];

        snprintf(text, sizeof(text), "u::rwx,u:%u:r-x,g::---,m::r-x,o::---", owner);
        acl_t acl = acl_from_text(text);
        if (!acl)
                return negative_errno();

        int r = acl_set_file(folder, ACL_TYPE_ACCESS, acl) < 0 ? negative_errno() : 0;
        acl_free(acl);
        if (r != -ENOTSUP)
                return r;

        log_ignored(r, /* err= */ NULL, "setting the ACL of %s", folder);
        return 0;
}

static int make_live_folder(const struct live_session *session)
{
        struct store_path folder = store_folder(&session->root, STORE_LIVE, session->owner);
        struct store_path parent = folder;
        parent.text[text_basename(parent.text) - parent.text] = '\0';

        int r = file_make_folders(parent.text, 0755);
        if (r < 0)
                return r;

        r = file_make_folders(folder.text, 0700);
        if (r < 0)
                return r;

        if (session->owner == geteuid())
                return 0;
        return let_owner_read(folder.text, session->owner);
}

/* Returns a descriptor of the owner's folder. It is never written to by its path. */
static int open_finished_folder(const struct live_session *session)
{
        struct store_path folder = store_folder(&session->root, STORE_FINISHED, session->owner);
        if (mkdir(folder.text, 0700) < 0 && errno != EEXIST)
                return negative_errno();

        struct stat status;
        _cleanup_close_ int fd = open(folder.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 || fstat(fd, &status) < 0)
                return negative_errno();
        if (status.st_uid == session->owner)
                return take_fd(fd);

        /* It is new, or whoever made it died before giving it to the owner. */
        if (fchmod(fd, 0700) < 0 || fchown(fd, session->owner, session->owner_group) < 0)
                return negative_errno();
        return take_fd(fd);
}

/* A series' folder lies in one that the user controls, so it is made with their rights. */
static int make_folder_as_owner(const struct live_session *session, int parent_fd, const char *name)
{
        int own_group = setfsgid(session->owner_group);
        int own_user = setfsuid(session->owner);
        int r = mkdirat(parent_fd, name, 0700) < 0 ? negative_errno() : 0;

        setfsuid(own_user);
        setfsgid(own_group);
        return r == -EEXIST ? 0 : r;
}

int live_session_open_destination(const struct live_session *session)
{
        _cleanup_close_ int parent_fd = open_finished_folder(session);
        if (parent_fd < 0 || !session->is_of_series)
                return take_fd(parent_fd);

        struct store_path folder = folder_of(session, STORE_FINISHED);
        const char *name = text_basename(folder.text);
        int r = make_folder_as_owner(session, parent_fd, name);
        if (r < 0)
                return r;

        struct stat status;
        _cleanup_close_ int fd =
                openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 || fstat(fd, &status) < 0)
                return negative_errno();
        if (status.st_uid != session->owner)
                return -EPERM;
        return take_fd(fd);
}

/* Makes the session's folders, and gives it an id if it has none. Returns the descriptor that holds
 * the store's lock. */
static int make_place(struct live_session *session)
{
        int r = make_live_folder(session);
        if (r < 0)
                return r;

        _cleanup_close_ int finished_fd = open_finished_folder(session);
        if (finished_fd < 0)
                return finished_fd;

        _cleanup_close_ int store_fd = lock_store(&session->root);
        if (store_fd < 0)
                return store_fd;

        if (!session->id) {
                r = take_next_id(session, store_fd);
                if (r < 0)
                        return r;
        }
        if (session->is_of_series) {
                r = file_make_folders(folder_of(session, STORE_LIVE).text, 0755);
                if (r < 0)
                        return r;
        }
        return take_fd(store_fd);
}

int live_session_make_series(struct live_session *series)
{
        assert(series->is_of_series);

        _cleanup_close_ int store_fd = make_place(series);
        if (store_fd < 0)
                return store_fd;

        _cleanup_close_ int fd = live_session_open_destination(series);
        return MIN(fd, 0);
}

static int make_live_file(struct live_session *session)
{
        _cleanup_close_ int store_fd = make_place(session);
        if (store_fd < 0)
                return store_fd;

        /* The file becomes readable only once it is locked. An owner who locked it first would
         * block us while we hold the store's lock. The folder keeps other users out. */
        session->lock_fd =
                open(live_path(session, "").text, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (session->lock_fd < 0 || flock(session->lock_fd, LOCK_EX) < 0 ||
            fchmod(session->lock_fd, 0644) < 0)
                return negative_errno();
        return 0;
}

/* Sets room aside, so that the session can be finished on a disk that has filled up. */
static int reserve_room(const struct live_session *session)
{
        _cleanup_close_ int fd =
                open(live_path(session, RESERVE_SUFFIX).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        struct statvfs disk;
        if (fd < 0 || fstatvfs(fd, &disk) < 0)
                return negative_errno();

        if (fallocate(fd, 0, 0, (off_t)MIN(disk.f_bavail * disk.f_frsize / 2, RESERVE_BYTES)) < 0)
                return negative_errno();
        return 0;
}

int live_session_create(struct live_session *session, struct error *err)
{
        assert(session->lock_fd < 0 && !session->writer);

        int r = make_live_file(session);
        if (r < 0) {
                live_session_discard(session);
                return store_explain_failure(&session->root, r, err);
        }

        r = session_writer_create(live_path(session, "").text, &session->writer, err);
        if (r < 0) {
                live_session_discard(session);
                return r;
        }

        session_writer_keep_log(session->writer);
        log_ignored(reserve_room(session), /* err= */ NULL, "reserving room to finish the session");
        return 0;
}

void live_session_close(struct live_session *session)
{
        session_writer_free(take_pointer(session->writer));
        closep(&session->lock_fd);
}

static void remove_companions(const struct live_session *session)
{
        for (size_t i = 0; i < ARRAY_SIZE(companions); i++)
                unlink(live_path(session, companions[i]).text);
}

void live_session_discard(struct live_session *session)
{
        if (session->lock_fd >= 0) {
                unlink(live_path(session, "").text);
                remove_companions(session);
        }
        live_session_close(session);
}

/* The file becomes the user's last of all: recovery must never open one that they could write. */
static int hand_over(const struct live_session *session, const char *path)
{
        _cleanup_close_ int folder_fd = live_session_open_destination(session);
        if (folder_fd < 0)
                return folder_fd;

        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fchmod(fd, 0644) < 0 || fsync(fd) < 0)
                return negative_errno();
        if (renameat(AT_FDCWD, path, folder_fd, text_basename(finished_path(session).text)) < 0)
                return negative_errno();
        if (fchown(fd, session->owner, session->owner_group) < 0 || fchmod(fd, 0600) < 0)
                return negative_errno();

        /* Some file systems cannot sync a folder. */
        if (fsync(folder_fd) < 0 && errno != EINVAL)
                return negative_errno();
        return 0;
}

/* Goes back to the last commit. `problem` is why the rest was lost, or NULL. */
static int reopen(struct live_session *session, const char *problem, struct error *err)
{
        session_writer_free(take_pointer(session->writer));
        int r = session_writer_open(live_path(session, "").text, &session->writer, err);
        if (r < 0)
                return r;

        session_writer_keep_log(session->writer);
        if (problem)
                session_writer_note(session->writer, "the recording ended early: %s", problem);
        return 0;
}

/* Writes a compact, sealed copy of the session. `problem` is as for reopen(). */
static int seal_copy(struct live_session *session, const char *path, const char *problem,
                     struct error *err)
{
        if (problem) {
                int r = reopen(session, problem, err);
                if (r < 0)
                        return r;
        }
        return session_writer_seal(session->writer, path, err);
}

static int seal_in_place(struct live_session *session, const char *problem, struct error *err)
{
        int r = reopen(session, problem, err);
        if (r < 0)
                return r;

        return session_writer_seal_in_place(session->writer, err);
}

static int seal(struct live_session *session, struct error *err)
{
        struct store_path copy = live_path(session, SEALING_SUFFIX);
        struct error commit_error = { 0 }, copy_error = { 0 };

        int r = session_writer_commit(session->writer, &commit_error);
        const char *problem = r < 0 ? error_message(&commit_error, r) : NULL;
        unlink(live_path(session, RESERVE_SUFFIX).text);
        unlink(copy.text);
        unlink(live_path(session, SEALING_SUFFIX "-journal").text);

        r = seal_copy(session, copy.text, problem, &copy_error);
        bool is_copied = r >= 0;
        if (!is_copied) {
                log_ignored(r, &copy_error, "making a compact copy of session %u", session->id);
                unlink(copy.text);
                r = seal_in_place(session, problem, err);
                if (r < 0)
                        return r;
        }

        session_writer_free(take_pointer(session->writer));
        r = hand_over(session, is_copied ? copy.text : live_path(session, "").text);
        unlink(copy.text);
        if (r < 0)
                return store_explain_failure(&session->root, r, err);
        return 0;
}

int live_session_seal(struct live_session *session, struct error *err)
{
        int r = seal(session, err);
        if (r < 0)
                live_session_close(session);
        else
                live_session_discard(session);
        return r;
}

/* Locks a live file if its recorder has gone. Readers test the lock with a shared one. */
static bool claim_abandoned(struct live_session *session)
{
        _cleanup_close_ int store_fd = lock_store(&session->root);
        if (store_fd < 0) {
                log_ignored(store_fd, /* err= */ NULL, "locking the store for recovery");
                return false;
        }

        _cleanup_close_ int fd = open(live_path(session, "").text, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0)
                return false;

        for (int tries = 0; tries < 100; tries++) {
                if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
                        session->lock_fd = take_fd(fd);
                        return true;
                }
                usleep(1000);
        }
        log_ignored(-EBUSY, /* err= */ NULL, "locking session %u for recovery", session->id);
        return false;
}

/* The request, which named the group, has gone with the recorder. */
static gid_t group_of_owners_folder(const struct live_session *session)
{
        struct store_path folder = store_folder(&session->root, STORE_FINISHED, session->owner);
        struct stat status;

        return stat(folder.text, &status) == 0 ? status.st_gid : 0;
}

static int recover(struct live_session *session, struct error *err)
{
        if (!claim_abandoned(session))
                return 0;
        session->owner_group = group_of_owners_folder(session);

        /* Its recorder may have died just after the seal, or before the first commit. */
        int r = exists(finished_path(session).text) ? -ENODATA
                                                    : reopen(session, /* problem= */ NULL, err);
        if (r == -ENODATA) {
                live_session_discard(session);
                return 0;
        }
        if (r < 0) {
                live_session_close(session);
                return r;
        }

        r = live_session_seal(session, err);
        if (r < 0)
                return r;

        struct journal_entry entry = { .priority = LOG_NOTICE,
                                       .event = "recover",
                                       .user = &session->owner,
                                       .session = session->id };
        journal_write(&entry, "session %u of user %u was recovered", session->id, session->owner);
        return 0;
}

/* The session with this number in an owner's folder, or the part with it in a series. */
static struct live_session numbered(const struct live_session *place, uint32_t number)
{
        struct live_session session = *place;

        if (place->is_of_series)
                session.part = number;
        else
                session.id = number;
        return session;
}

static void list_live_files(const struct live_session *place, const char *suffix,
                            u32_vector *numbers)
{
        struct store_path folder = folder_of(place, STORE_LIVE);

        log_ignored(file_list_numbers(folder.text, suffix, numbers), /* err= */ NULL, "listing %s",
                    folder.text);
}

/* Removes the companions that have no session beside them. A session's own file is made before its
 * companions, so no recorder can be using these. */
static void remove_orphans(const struct live_session *place)
{
        _cleanup_vector_ u32_vector numbers = { 0 };

        for (size_t i = 0; i < ARRAY_SIZE(companions); i++) {
                char suffix[32];
                snprintf(suffix, sizeof(suffix), SESSION_SUFFIX "%s", companions[i]);
                list_live_files(place, suffix, &numbers);
        }
        vector_foreach(number, &numbers) {
                struct live_session session = numbered(place, *number);
                if (!exists(live_path(&session, "").text))
                        remove_companions(&session);
        }
}

/* `place` is an owner, or a series of theirs. */
static void recover_folder(const struct live_session *place, int *failure, struct error *err)
{
        _cleanup_vector_ u32_vector numbers = { 0 };
        struct store_path folder = folder_of(place, STORE_LIVE);

        remove_orphans(place);
        log_ignored(store_list_parts(&folder, &numbers), /* err= */ NULL, "listing %s",
                    folder.text);
        vector_foreach(number, &numbers) {
                struct live_session session = numbered(place, *number);
                struct error reason = { 0 };

                int r = recover(&session, &reason);
                if (r < 0) {
                        log_ignored(*failure, err, "recovering an earlier session");
                        *failure = r;
                        *err = reason;
                }
        }
}

int live_sessions_recover(const struct store_path *root, struct error *err)
{
        _cleanup_free_ char *live = text_format("%s/live", root->text);
        if (!live)
                return store_explain_failure(root, -ENOMEM, err);

        _cleanup_vector_ u32_vector owners = { 0 };
        int failure = file_list_numbers(live, /* suffix= */ "", &owners);
        if (failure < 0)
                return store_explain_failure(root, failure, err);

        vector_foreach(owner, &owners) {
                struct live_session place = { .root = *root, .owner = *owner, .lock_fd = -1 };
                _cleanup_vector_ u32_vector series = { 0 };

                recover_folder(&place, &failure, err);
                list_live_files(&place, SERIES_SUFFIX, &series);
                place.is_of_series = true;
                vector_foreach(id, &series) {
                        place.id = *id;
                        recover_folder(&place, &failure, err);
                }
        }
        return failure;
}
