#include "lib/base/file_view.h"

#include <grp.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "lib/base/file.h"

static int open_in_root(const struct file_view *view, const char *path)
{
        struct open_how how = {
                .flags = O_PATH | O_CLOEXEC,
                .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
        };
        _cleanup_close_ int path_fd =
                (int)syscall(SYS_openat2, view->root_fd, path, &how, sizeof(how));
        return path_fd < 0 ? negative_errno() : file_reopen_regular(path_fd);
}

int file_view_open(const struct file_view *view, const char *path)
{
        if (geteuid() != 0 || view->uid == 0)
                return open_in_root(view, path);

        /* Root needs no supplementary groups, so ours are not worth saving. */
        if (setgroups(view->groups.count, view->groups.items) < 0)
                return negative_errno();
        setfsgid(view->gid);
        setfsuid(view->uid);

        /* These calls report no failure. An invalid id reads the current one back. */
        bool switched = (uid_t)setfsuid(-1) == view->uid && (gid_t)setfsgid(-1) == view->gid;
        int fd = switched ? open_in_root(view, path) : -EPERM;

        setfsuid(0);
        setfsgid(getegid());
        setgroups(0, NULL);
        return fd;
}
