#include "daemon/session_files.h"

#include <acl/libacl.h>
#include <sys/file.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define SEALING_SUFFIX "-sealed"

static struct store_path live_path(const struct live_session *session, const char *suffix)
{
        struct store_path path =
                store_file(&session->root, STORE_LIVE, session->owner, session->id);
        size_t used = strlen(path.text);

        text_copy(path.text + used, sizeof(path.text) - used, suffix);
        return path;
}

static int explain_store_failure(const struct store_path *root, int code, struct error *err)
{
        error_format(err, code, "cannot write to the store %s", root->text);
        return error_remedy(err, code, "Set HOTLINE_DIR to a folder that can be written.");
}

/* Returns the descriptor of last-id, whose lock also covers the making of a live file. */
static int lock_store(const struct store_path *root)
{
        _cleanup_free_ char *path = text_format("%s/last-id", root->text);
        if (!path)
                return -ENOMEM;

        _cleanup_close_ int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 ? negative_errno()
                                                                    : take_fd(fd);
}

static int take_next_id(struct live_session *session, int last_id_fd)
{
        char text[16] = "";
        if (pread(last_id_fd, text, sizeof(text) - 1, 0) < 0)
                return negative_errno();

        /* The count may have been lost, and an id must not be given twice. */
        session->id = strtoul(text, NULL, 10) + 1;
        while (access(store_file(&session->root, STORE_FINISHED, session->owner, session->id).text,
                      F_OK) == 0 ||
               access(live_path(session, "").text, F_OK) == 0)
                session->id++;

        int length = snprintf(text, sizeof(text), "%u\n", session->id);
        return pwrite(last_id_fd, text, length, 0) == length ? 0 : negative_errno();
}

/* Where the file system has no ACLs, a session cannot be read by its owner until it is finished. */
static int make_live_folder(const struct live_session *session)
{
        struct store_path folder = store_folder(&session->root, STORE_LIVE, session->owner),
                          parent = folder;
        parent.text[text_basename(parent.text) - parent.text] = '\0';

        int r = file_make_folders(parent.text, 0755);
        if (r == 0)
                r = file_make_folders(folder.text, 0700);
        if (r < 0 || session->owner == geteuid())
                return r;

        char text[64];
        snprintf(text, sizeof(text), "u::rwx,u:%u:r-x,g::---,m::r-x,o::---", session->owner);
        acl_t acl = acl_from_text(text);
        if (!acl)
                return negative_errno();

        r = acl_set_file(folder.text, ACL_TYPE_ACCESS, acl) < 0 && errno != ENOTSUP
                    ? negative_errno()
                    : 0;
        acl_free(acl);
        return r;
}

/* Returns a descriptor of the owner's folder. It is never written to by its path. */
static int open_finished_folder(const struct live_session *session)
{
        struct store_path folder = store_folder(&session->root, STORE_FINISHED, session->owner);
        bool is_new = mkdir(folder.text, 0700) == 0;

        _cleanup_close_ int fd = open(folder.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 || (is_new && (fchmod(fd, 0700) < 0 ||
                                  fchown(fd, session->owner, session->owner_group) < 0)))
                return negative_errno();
        return take_fd(fd);
}

static int make_live_file(struct live_session *session)
{
        int r = make_live_folder(session);
        if (r < 0)
                return r;

        _cleanup_close_ int finished_fd = open_finished_folder(session);
        _cleanup_close_ int store_fd = finished_fd < 0 ? finished_fd : lock_store(&session->root);
        r = store_fd < 0 ? store_fd : take_next_id(session, store_fd);
        if (r < 0)
                return r;

        /* The folder keeps others out. */
        session->lock_fd =
                open(live_path(session, "").text, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        return session->lock_fd < 0 || fchmod(session->lock_fd, 0644) < 0 ||
                               flock(session->lock_fd, LOCK_EX) < 0
                       ? negative_errno()
                       : 0;
}

int live_session_create(struct live_session *session, const struct store_path *root, uid_t owner,
                        gid_t owner_group, struct error *err)
{
        *session = (struct live_session){
                .root = *root, .owner = owner, .owner_group = owner_group, .lock_fd = -1
        };

        int r = make_live_file(session);
        r = r < 0 ? explain_store_failure(root, r, err)
                  : session_writer_create(live_path(session, "").text, &session->writer, err);
        if (r < 0)
                live_session_discard(session);
        return r;
}

void live_session_close(struct live_session *session)
{
        session_writer_free(take_pointer(session->writer));
        closep(&session->lock_fd);
}

void live_session_discard(struct live_session *session)
{
        static const char *const suffixes[] = { "", "-wal", "-shm", SEALING_SUFFIX };

        for (size_t i = 0; i < ARRAY_SIZE(suffixes) && session->lock_fd >= 0; i++)
                unlink(live_path(session, suffixes[i]).text);
        live_session_close(session);
}

static int hand_over(const struct live_session *session, const char *sealed)
{
        _cleanup_close_ int folder_fd = open_finished_folder(session);
        if (folder_fd < 0)
                return folder_fd;

        struct store_path finished =
                store_file(&session->root, STORE_FINISHED, session->owner, session->id);
        _cleanup_close_ int fd = open(sealed, O_RDONLY | O_CLOEXEC);
        bool failed = fd < 0 || fchmod(fd, 0600) < 0 ||
                      fchown(fd, session->owner, session->owner_group) < 0 || fsync(fd) < 0 ||
                      renameat(AT_FDCWD, sealed, folder_fd, text_basename(finished.text)) < 0;
        return failed ? negative_errno() : 0;
}

int live_session_seal(struct live_session *session, struct error *err)
{
        struct store_path sealed = live_path(session, SEALING_SUFFIX);
        int r = 0;

        if (!session->writer || session_writer_commit(session->writer, &(struct error){ 0 }) < 0) {
                session_writer_free(take_pointer(session->writer));
                r = session_writer_open(live_path(session, "").text, &session->writer, err);
        }

        unlink(sealed.text);
        if (r == 0)
                r = session_writer_seal(session->writer, sealed.text, err);
        if (r == 0 && (r = hand_over(session, sealed.text)) < 0)
                explain_store_failure(&session->root, r, err);
        if (r < 0) {
                unlink(sealed.text);
                live_session_close(session);
                return r;
        }

        live_session_discard(session);
        return 0;
}

/* Locks a live file if its recorder has gone. Readers test the lock with a shared one. */
static bool claim_abandoned(struct live_session *session)
{
        _cleanup_close_ int store_fd = lock_store(&session->root);
        _cleanup_close_ int fd =
                store_fd < 0 ? -1 : open(live_path(session, "").text, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0)
                return false;

        for (int tries = 0; tries < 100 && session->lock_fd < 0; tries++) {
                if (flock(fd, LOCK_EX | LOCK_NB) == 0)
                        session->lock_fd = take_fd(fd);
                else
                        usleep(1000);
        }
        return session->lock_fd >= 0;
}

static int recover(struct live_session *session, struct error *err)
{
        if (!claim_abandoned(session))
                return 0;

        struct stat folder;
        session->owner_group =
                stat(store_folder(&session->root, STORE_FINISHED, session->owner).text, &folder) ==
                                0
                        ? folder.st_gid
                        : 0;

        /* Its recorder died before the first commit, or just after the seal. */
        int r = session_writer_open(live_path(session, "").text, &session->writer, err);
        if (r == -ENODATA ||
            access(store_file(&session->root, STORE_FINISHED, session->owner, session->id).text,
                   F_OK) == 0) {
                live_session_discard(session);
                return 0;
        }
        return live_session_seal(session, err);
}

int live_sessions_recover(const struct store_path *root, struct error *err)
{
        _cleanup_free_ char *live = text_format("%s/live", root->text);
        _cleanup_vector_ u32_vector owners = { 0 };
        int failure = live ? file_list_numbers(live, "", &owners) : -ENOMEM;
        if (failure < 0)
                return explain_store_failure(root, failure, err);

        vector_foreach(owner, &owners) {
                _cleanup_vector_ u32_vector ids = { 0 };
                file_list_numbers(store_folder(root, STORE_LIVE, *owner).text, SESSION_SUFFIX,
                                  &ids);

                vector_foreach(id, &ids) {
                        struct live_session session = {
                                .root = *root, .id = *id, .owner = *owner, .lock_fd = -1
                        };
                        struct error reason = { 0 };

                        int r = recover(&session, &reason);
                        if (r < 0) {
                                failure = r;
                                *err = reason;
                        }
                }
        }
        return failure;
}
