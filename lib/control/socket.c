#include "lib/control/socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "config.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

enum {
        LONGEST_PATH = PATH_MAX - 64,
        LONGEST_NAME = 64
};

int socket_path_of_service(struct socket_path *out, struct error *err)
{
        const char *path = getenv("HOTLINE_SOCKET");
        if (!path || !path[0])
                path = "/run/hotline/socket";

        _cleanup_free_ char *here = NULL;
        if (path[0] != '/' && !(here = getcwd(NULL, 0)))
                return error_errno(err, "cannot find the working folder");

        int length =
                snprintf(out->text, sizeof(out->text), "%s%s%s", here ?: "", here ? "/" : "", path);
        if (length > LONGEST_PATH || strlen(text_basename(path)) > LONGEST_NAME)
                return error_set(err, -ENAMETOOLONG, "the path of HOTLINE_SOCKET is too long");
        return 0;
}

struct socket_path socket_path_on_demand(const struct socket_path *service,
                                         const struct store_path *store)
{
        uint64_t version = XXH3_64bits(HOTLINE_VERSION, strlen(HOTLINE_VERSION));
        uint32_t tag = XXH3_64bits_withSeed(store->text, strlen(store->text), version);

        struct socket_path path;
        snprintf(path.text, sizeof(path.text), "%.*s.root-%08x", LONGEST_PATH, service->text, tag);
        return path;
}

/* Binds or connects. A path that is too long for sockaddr_un is reached through a descriptor of its
 * folder. */
static int open_socket(const struct socket_path *path, bool is_server)
{
        const char *name = text_basename(path->text);
        _cleanup_free_ char *folder = strndup(path->text, name - path->text);
        if (!folder)
                return -ENOMEM;

        _cleanup_close_ int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (folder_fd < 0)
                return negative_errno();

        _cleanup_close_ int fd =
                socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (is_server ? SOCK_NONBLOCK : 0), 0);
        if (fd < 0)
                return negative_errno();

        /* A client waits this long for a place in a busy daemon's queue. */
        const struct timeval timeout = { .tv_sec = 20 };
        if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0)
                return negative_errno();

        struct sockaddr_un address = { .sun_family = AF_UNIX };
        if (strlen(path->text) < sizeof(address.sun_path))
                text_copy(address.sun_path, sizeof(address.sun_path), path->text);
        else
                snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%.80s",
                         folder_fd, name);

        int r = is_server ? bind(fd, (struct sockaddr *)&address, sizeof(address))
                          : connect(fd, (struct sockaddr *)&address, sizeof(address));
        if (r < 0)
                return negative_errno();
        return take_fd(fd);
}

int socket_connect(const struct socket_path *path)
{
        return open_socket(path, /* is_server= */ false);
}

int socket_listen(const struct socket_path *path, mode_t mode)
{
        mode_t saved = umask(~mode & 0777);
        _cleanup_close_ int fd = open_socket(path, /* is_server= */ true);
        umask(saved);

        if (fd < 0)
                return fd;
        if (listen(fd, SOMAXCONN) < 0)
                return negative_errno();
        return take_fd(fd);
}
