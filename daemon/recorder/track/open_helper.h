/* Opens files for the recorder, in another process. A wait for NFS or FUSE ends only with SIGKILL,
 * and often not even then, so whoever waits must hold nothing of a recording: no locks, events,
 * sockets or maps. A zeroed courier is not running. */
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

struct courier_process {
        pid_t pid;
        int socket;
};

/* The runner opens the files, and the depot forks a new runner for one that is lost. A late fork of
 * the recorder would keep its memory, and could hang as it closed an inherited file on FUSE. */
struct courier {
        struct courier_process depot, runner;
};

/* Call it early, while we hold little. courier_fetch() repeats it only if the depot was killed. */
int courier_start(struct courier *courier);

/* Opens a regular file inside `root_fd` for reading. Returns the descriptor or a negative errno.
 * After -ETIMEDOUT the runner has to be abandoned. */
int courier_fetch(struct courier *courier, int root_fd, const struct rights *rights,
                  const char *path, int timeout_ms);

/* Kills the runner without waiting. Returns its PID, for the caller to reap. */
pid_t courier_abandon(struct courier *courier);

void courier_stop(struct courier *courier);
