/* The file system as a target sees it: its root folder and its rights. Paths that come out of a
 * binary (sources, debug files) are opened through a view, so a binary cannot name a file that its
 * user could not read, and a container's path never leads to the host's file. */
#pragma once

#include <sys/types.h>

#include "lib/base/vector.h"

struct file_view {
        int root_fd;
        uid_t uid;
        gid_t gid;
        VECTOR(gid_t) groups;
};

/* Opens a regular file for reading. Returns the descriptor or a negative errno: -ETIMEDOUT after a
 * few seconds on a mount that does not answer. The process must have one thread. */
int file_view_open(const struct file_view *view, const char *path);

/* How many opens have timed out in this process. */
uint64_t file_view_stall_count(void);
