/* A process that opens files for the recorder. A wait for NFS or FUSE ends only with SIGKILL, and
 * often not even then, so whoever waits must hold none of a recording's locks, events or sockets.
 * A zeroed courier is not running. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

enum {
        MOST_GROUPS = 256
};

struct rights {
        uid_t uid;
        gid_t gid;
        uint32_t group_count;
        gid_t groups[MOST_GROUPS]; /* the rest are 0 */
};

struct courier {
        pid_t pid;
        int socket;
};

/* courier_fetch() does this when it has to. It is a fork, so it costs least while we are small. */
int courier_start(struct courier *courier);

/* Opens a regular file inside `root_fd` for reading. Returns the descriptor or a negative errno.
 * After -ETIMEDOUT the courier has to be abandoned. */
int courier_fetch(struct courier *courier, int root_fd, const struct rights *rights,
                  const char *path, int timeout_ms);

/* Kills it without waiting. Returns its PID, for the caller to reap. */
pid_t courier_abandon(struct courier *courier);

void courier_stop(struct courier *courier);
