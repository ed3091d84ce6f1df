#include "daemon/recorder/track/file_view.h"

#include <linux/openat2.h>
#include <sys/wait.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        OPEN_TIMEOUT_MS = 3000,
        RETRY_S = 60,
        MOST_STALLS_PER_USER = 16 /* each may leave a process that cannot be killed */
};

/* Reaps the openers that have died, and forgets the stalls whose paths may be tried again. */
static void expire_stalls(struct file_access *access)
{
        size_t kept = 0;

        vector_foreach(stall, &access->stalls) {
                if (stall->opener_pid && waitpid(stall->opener_pid, NULL, WNOHANG) != 0)
                        stall->opener_pid = 0;
                if (stall->opener_pid || now_ns() < stall->retry_ns)
                        access->stalls.items[kept++] = *stall;
                else
                        free(stall->place);
        }
        access->stalls.count = kept;
}

void file_access_free(struct file_access *access)
{
        open_helper_stop(&access->helper);
        expire_stalls(access);
        vector_foreach(stall, &access->stalls)
                free(stall->place);
        vector_free(&access->stalls);
}

static bool is_stalled(const struct file_view *view, const char *path)
{
        size_t count = 0;

        vector_foreach(stall, &view->access->stalls) {
                if (stall->uid != view->rights.uid)
                        continue;

                const char *rest = text_after(path, stall->place);
                if (rest && (*rest == '/' || *rest == '\0') &&
                    memcmp(&stall->root, &view->root, sizeof(view->root)) == 0)
                        return true;
                count++;
        }
        return count >= MOST_STALLS_PER_USER;
}

/* Cuts `path` to the folder whose lookup stalled. That is the first one that the kernel cannot
 * resolve from its cache, or else the file's own folder. */
static void cut_to_stalled_place(const struct file_view *view, char *path)
{
        for (char *end = strchr(path + 1, '/'), *next; end; end = next) {
                next = strchr(end + 1, '/');
                *end = '\0';

                _cleanup_close_ int fd = file_find_in_root(view->root_fd, path, RESOLVE_CACHED);
                if (fd < 0 || !next)
                        return;
                *end = '/';
        }
}

int file_view_open(const struct file_view *view, const char *path)
{
        struct file_access *access = view->access;

        expire_stalls(access);
        if (is_stalled(view, path)) {
                access->has_timed_out = true;
                return -ETIMEDOUT;
        }

        _cleanup_free_ char *place = strdup(path);
        if (!place || vector_reserve(&access->stalls, 1) < 0)
                return -ENOMEM;

        int fd = open_helper_open(&access->helper, view->root_fd, &view->rights, path,
                                  OPEN_TIMEOUT_MS);
        if (fd != -ETIMEDOUT)
                return fd;

        log_ignored(fd, /* err= */ NULL, "opening %s", path);
        cut_to_stalled_place(view, place);
        access->has_timed_out = true;
        access->stalls.items[access->stalls.count++] = (struct stall){
                .uid = view->rights.uid,
                .root = view->root,
                .place = take_pointer(place),
                .opener_pid = open_helper_abandon(&access->helper),
                .retry_ns = now_ns() + RETRY_S * NS_PER_S,
        };
        return -ETIMEDOUT;
}

/* A view has one file at a path, so there is no other to offer once that has been rejected. */
static int open_candidate(const void *view, const char *path, uint32_t rejected)
{
        return rejected ? -ENOENT : file_view_open(view, path);
}

struct file_opener file_view_opener(const struct file_view *view)
{
        return (struct file_opener){ .open = view ? open_candidate : NULL, .context = view };
}
