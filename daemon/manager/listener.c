#include "daemon/manager/listener.h"

#include <assert.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

static int adopt_socket(struct listener *listener, int count, struct error *err)
{
        const int fd = SD_LISTEN_FDS_START;

        if (count != 1 ||
            sd_is_socket_unix(fd, SOCK_STREAM, /* listening= */ true, /* path= */ NULL, 0) <= 0)
                return error_set(err, -EINVAL,
                                 "systemd must pass one listening Unix stream socket");
        if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
                return error_errno(err, "cannot use the socket from systemd");

        listener->fd = fd;
        return 0;
}

/* Only the holder of the lock beside the socket may replace or remove it. */
static int make_socket(struct listener *listener, mode_t mode)
{
        const char *path = listener->path.text;
        _cleanup_free_ char *folder = strndup(path, text_basename(path) - path);
        _cleanup_free_ char *lock = text_format("%s.lock", path);
        if (!folder || !lock)
                return -ENOMEM;

        int r = file_make_folders(folder, 0755);
        if (r < 0)
                return r;

        _cleanup_close_ int lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (lock_fd < 0 || flock(lock_fd, LOCK_EX | LOCK_NB) < 0)
                return errno == EWOULDBLOCK ? -EADDRINUSE : negative_errno();

        struct stat status;
        if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
                return -EEXIST;

        /* systemd may be listening there for the service, and takes no lock. */
        _cleanup_close_ int other = socket_connect(&listener->path);
        if (other >= 0)
                return -EADDRINUSE;

        unlink(path);
        r = socket_listen(&listener->path, mode);
        if (r < 0)
                return r;

        listener->fd = r;
        listener->lock_fd = take_fd(lock_fd);
        return 0;
}

int listener_open(struct listener *listener, const struct store_path *store, bool is_on_demand,
                  struct error *err)
{
        assert(listener->fd < 0 && listener->lock_fd < 0);

        int r = socket_path_of_service(&listener->path, err);
        if (r < 0)
                return r;

        int passed = is_on_demand ? 0 : sd_listen_fds(/* unset_environment= */ true);
        if (passed != 0)
                return adopt_socket(listener, passed, err);
        if (is_on_demand)
                listener->path = socket_path_on_demand(&listener->path, store);

        r = make_socket(listener, is_on_demand ? 0600 : 0666);
        if (r == -EADDRINUSE)
                return error_set(err, r, "another hotlined is serving %s", listener->path.text);
        if (r < 0) {
                error_format(err, r, "cannot listen on %s", listener->path.text);
                return error_remedy(
                        err, r, "Set HOTLINE_SOCKET to a path in a folder that can be written.");
        }
        return 0;
}

void listener_close(struct listener *listener)
{
        if (listener->lock_fd >= 0)
                unlink(listener->path.text);
        closep(&listener->fd);
        closep(&listener->lock_fd);
}
