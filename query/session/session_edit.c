#include "query/session/session_edit.h"

#include <assert.h>
#include <poll.h>
#include <signal.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "lib/base/file.h"
#include "lib/base/spawn.h"
#include "lib/base/text.h"

/* Makes an empty file beside the session, and returns its descriptor. */
static int make_sibling(const char *path, char **out)
{
        _cleanup_free_ char *name =
                text_format("%.*s.hotline-XXXXXX", (int)(text_basename(path) - path), path);
        if (!name)
                return -ENOMEM;

        int fd = mkostemp(name, O_CLOEXEC);
        if (fd < 0)
                return negative_errno();

        *out = take_pointer(name);
        return fd;
}

static void remove_drafts(const struct session_edit *edit)
{
        _cleanup_free_ char *journal = edit->draft ? text_format("%s-journal", edit->draft) : NULL;
        _cleanup_free_ char *sealed_journal =
                edit->sealed ? text_format("%s-journal", edit->sealed) : NULL;
        const char *const paths[] = { edit->draft, journal, edit->sealed, sealed_journal };

        for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
                if (paths[i])
                        unlink(paths[i]);
}

/* SQLite's files must have names, and they are large. A child removes them if we are killed. */
static int start_cleanup_process(struct session_edit *edit)
{
        _cleanup_close_ int self = process_fd_open(getpid());
        if (self < 0)
                return negative_errno();

        pid_t pid = fork();
        if (pid < 0)
                return negative_errno();

        if (pid == 0) {
                dup2(self, SPAWN_CHANNEL_FD);
                spawn_detach_self(SPAWN_CHANNEL_FD + 1);

                /* The parent's pidfd becomes readable when it ends. */
                struct pollfd parent = { .fd = SPAWN_CHANNEL_FD, .events = POLLIN };
                TEMP_FAILURE_RETRY(poll(&parent, 1, /* timeout= */ -1));
                remove_drafts(edit);
                _exit(EXIT_SUCCESS);
        }
        edit->cleanup_pid = pid;
        return 0;
}

static int make_draft(struct session_edit *edit)
{
        _cleanup_close_ int original = open(edit->path, O_RDONLY | O_CLOEXEC);
        if (original < 0 || access(edit->path, W_OK) < 0)
                return negative_errno();

        _cleanup_close_ int draft = make_sibling(edit->path, &edit->draft);
        if (draft < 0)
                return draft;

        _cleanup_close_ int sealed = make_sibling(edit->path, &edit->sealed);
        if (sealed < 0)
                return sealed;

        int r = start_cleanup_process(edit);
        if (r < 0)
                return r;

        ssize_t copied;
        while ((copied = sendfile(draft, original, NULL, INT_MAX)) > 0)
                continue;
        return copied < 0 ? negative_errno() : 0;
}

int session_edit_begin(struct session_edit *edit, const struct session *session, struct error *err)
{
        assert(!edit->path);

        _cleanup_free_ char *log = text_format("%s-wal", session->path);
        if (session_is_live(session) || (log && access(log, F_OK) == 0)) {
                error_format(err, 0, "session %u is not finished", session->row.number);
                return error_remedy(err, -EBUSY,
                                    "End it with `hotline stop`; after a crash, `sudo hotline "
                                    "doctor` has it sealed.");
        }

        edit->path = realpath(session->path, NULL);
        int r = edit->path ? make_draft(edit) : negative_errno();
        if (r < 0) {
                error_format(err, r, "cannot change %s", session->path);
                return error_remedy(err, r,
                                    "Copy it to a folder of your own, and give the copy with -s.");
        }
        return session_writer_open(edit->draft, &edit->writer, err);
}

int session_edit_commit(struct session_edit *edit, struct error *err)
{
        /* The edit has begun, and has not been committed. */
        assert(edit->writer && edit->sealed);

        _cleanup_close_ int fd = open(edit->sealed, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0)
                return error_errno(err, "cannot change %s", edit->path);

        int r = session_writer_seal(edit->writer, edit->sealed, err);
        if (r < 0)
                return r;

        struct stat original;
        if (stat(edit->path, &original) < 0 || fchmod(fd, original.st_mode & 0777) < 0 ||
            (geteuid() == 0 && fchown(fd, original.st_uid, original.st_gid) < 0) || fsync(fd) < 0 ||
            rename(edit->sealed, edit->path) < 0)
                return error_errno(err, "cannot change %s", edit->path);

        free(take_pointer(edit->sealed));
        return 0;
}

void session_edit_close(struct session_edit *edit)
{
        session_writer_free(edit->writer);
        remove_drafts(edit);
        if (edit->cleanup_pid) {
                kill(edit->cleanup_pid, SIGKILL);
                TEMP_FAILURE_RETRY(waitpid(edit->cleanup_pid, NULL, 0));
        }
        free(edit->path);
        free(edit->draft);
        free(edit->sealed);
}
