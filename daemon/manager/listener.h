/* The daemon's socket: its own, or the one that systemd passed to it. */
#pragma once

#include "lib/control/socket.h"

struct listener {
        struct socket_path path;
        int fd;
        int lock_fd; /* held if the socket is our own */
};

#define LISTENER_EMPTY                                                                             \
        {                                                                                          \
                .fd = -1, .lock_fd = -1                                                            \
        }

/* -EADDRINUSE if another daemon has the socket. A daemon on demand has one that is root's alone. */
int listener_open(struct listener *listener, const struct store_path *store, bool is_on_demand,
                  struct error *err);
void listener_close(struct listener *listener);
