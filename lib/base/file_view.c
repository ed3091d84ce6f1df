#include "lib/base/file_view.h"

#include <grp.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"

/* A mount that has stalled once is likely to be asked again, for each source file on it. */
enum {
        PATIENCE_MS = 3000,
        WARY_PATIENCE_MS = 250,
        WARY_S = 60
};

struct errand {
        const struct file_view *view;
        const char *path;
        int path_fd;
        int result;
};

static uint64_t stall_count, wary_until_ns;

static int find_in_root(const struct file_view *view, const char *path, uint64_t resolve)
{
        struct open_how how = {
                .flags = O_PATH | O_CLOEXEC,
                .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve,
        };
        int fd = (int)syscall(SYS_openat2, view->root_fd, path, &how, sizeof(how));
        return fd < 0 ? negative_errno() : fd;
}

static int take_rights(const struct file_view *view)
{
        if (geteuid() != 0 || view->uid == 0)
                return 0;
        if (setgroups(view->groups.count, view->groups.items) < 0)
                return negative_errno();
        setfsgid(view->gid);
        setfsuid(view->uid);

        /* These calls report no failure. An invalid id reads the current one back. */
        return (uid_t)setfsuid(-1) == view->uid && (gid_t)setfsgid(-1) == view->gid ? 0 : -EPERM;
}

/* It may be killed at any point in our memory, so it allocates nothing and takes no lock. */
static int run_errand(void *context)
{
        struct errand *errand = context;

        errand->path_fd = take_rights(errand->view) ?: find_in_root(errand->view, errand->path, 0);
        errand->result =
                errand->path_fd < 0 ? errand->path_fd : file_reopen_regular(errand->path_fd);
        return 0;
}

static bool ends_within(int pidfd, int timeout_ms)
{
        return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ pidfd, POLLIN, 0 }, 1, timeout_ms)) > 0;
}

/* Only SIGKILL ends a wait for NFS or FUSE. So the file is opened by a process that shares our
 * memory and descriptors, and has a life and an identity of its own. */
int file_view_open(const struct file_view *view, const char *path)
{
        static _Alignas(16) char stack[64 << 10];

        /* Most paths are guesses at a debug file, and the kernel's cache knows them to be wrong. */
        _cleanup_close_ int cached_fd = find_in_root(view, path, RESOLVE_CACHED);
        if (cached_fd == -ENOENT)
                return cached_fd;

        struct errand errand = { view, path, -1, -ETIMEDOUT };
        _cleanup_close_ int pidfd = -1;
        pid_t pid = clone(run_errand, stack + sizeof(stack), CLONE_VM | CLONE_FILES | CLONE_PIDFD,
                          &errand, &pidfd);
        if (pid < 0)
                return negative_errno();

        if (!ends_within(pidfd, now_ns() < wary_until_ns ? WARY_PATIENCE_MS : PATIENCE_MS)) {
                kill(pid, SIGKILL);
                ends_within(pidfd, WARY_PATIENCE_MS);
                stall_count++;
                wary_until_ns = now_ns() + WARY_S * NS_PER_S;
        }
        waitpid(pid, NULL, __WALL | WNOHANG);
        closep(&errand.path_fd);
        return errand.result;
}

uint64_t file_view_stall_count(void)
{
        return stall_count;
}
