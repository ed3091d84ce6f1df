/* Passing a descriptor over a Unix socket. Each call returns a number of bytes, which on a stream
 * may fall short, or a negative errno. */
#pragma once

#include <sys/uio.h>

/* Sends `fd` with the bytes, unless it is negative. */
ssize_t socket_send(int socket, struct iovec *parts, size_t part_count, int fd);

/* A descriptor that comes with the bytes takes the place of `*fd`, which is closed. -ECONNRESET if
 * the other end has gone. */
ssize_t socket_receive(int socket, void *data, size_t size, int *fd);
