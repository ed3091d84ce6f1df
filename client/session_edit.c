#include "client/session_edit.h"

#include <sys/sendfile.h>

#include "lib/base/file.h"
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

static int make_draft(struct session_edit *edit)
{
        _cleanup_close_ int original = open(edit->path, O_RDONLY | O_CLOEXEC);
        _cleanup_close_ int draft = original < 0 || access(edit->path, W_OK) < 0
                                            ? negative_errno()
                                            : make_sibling(edit->path, &edit->draft);
        if (draft < 0)
                return draft;

        ssize_t copied;
        while ((copied = sendfile(draft, original, NULL, INT_MAX)) > 0)
                continue;
        return copied < 0 ? negative_errno() : 0;
}

int session_edit_begin(struct session_edit *edit, const struct session *session, struct error *err)
{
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
        _cleanup_close_ int fd = make_sibling(edit->path, &edit->sealed);
        int r = fd < 0 ? error_system(err, fd, "cannot change %s", edit->path)
                       : session_writer_seal(edit->writer, edit->sealed, err);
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
        if (edit->draft)
                unlink(edit->draft);
        if (edit->sealed)
                unlink(edit->sealed);
        free(edit->path);
        free(edit->draft);
        free(edit->sealed);
}
