/* Opens files for the recorder, in another process. A wait for NFS or FUSE ends only with SIGKILL,
 * and often not even then, so whoever waits must hold nothing of a recording: no locks, events,
 * sockets or maps. A zeroed helper is not running. */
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

struct open_helper_process {
        pid_t pid;
        int socket;
};

/* The opener opens the files, and the spawner forks a new opener for one that is lost. A late fork
 * of the recorder would keep its memory, and could hang as it closed an inherited file on FUSE. */
struct open_helper {
        struct open_helper_process spawner, opener;
};

/* Forks the spawner. Call it early, while the recorder has little memory and few files for the fork
 * to inherit. open_helper_open() calls it if there is no spawner. */
int open_helper_start(struct open_helper *helper);

/* Opens a regular file inside `root_fd` for reading. Returns the descriptor or a negative errno.
 * After -ETIMEDOUT the opener has to be abandoned. */
int open_helper_open(struct open_helper *helper, int root_fd, const struct rights *rights,
                     const char *path, int timeout_ms);

/* Kills the opener without waiting. Returns its PID, for the caller to reap. */
pid_t open_helper_abandon(struct open_helper *helper);

void open_helper_stop(struct open_helper *helper);
