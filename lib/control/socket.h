/* Where the daemons listen. */
#pragma once

#include "lib/store/layout.h"

struct socket_path {
        char text[PATH_MAX];
};

/* The service's socket, from HOTLINE_SOCKET. */
int socket_path_of_service(struct socket_path *out, struct error *err);

/* The socket of a daemon that root starts on demand. It is beside the service's, and there is one
 * for each store and version. */
struct socket_path socket_path_on_demand(const struct socket_path *service,
                                         const struct store_path *store);

/* Each returns a socket or a negative errno. Paths may be longer than sockaddr_un allows. */
int socket_connect(const struct socket_path *path);
int socket_listen(const struct socket_path *path, mode_t mode);
