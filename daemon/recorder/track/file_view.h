/* The file system as a target sees it: its root folder and its rights. Paths that come out of a
 * binary (sources, debug files) are opened through a view, so a binary cannot name a file that its
 * user could not read, and a container's path never leads to the host's file. */
#pragma once

#include "daemon/recorder/track/open_helper.h"
#include "lib/base/vector.h"
#include "lib/worker/worker.h"

struct root_identity {
        uint64_t mount_id;
        uint64_t inode;
};

/* A folder in which an open timed out for one user. That user's files in and below it are not
 * tried until `retry_ns` has passed and the opener has died. */
struct stall {
        uid_t uid;
        struct root_identity root;
        char *place;
        pid_t opener_pid; /* of the opener that is stuck there, or 0 once it is reaped */
        uint64_t retry_ns;
};

/* What the views of one recording share. It starts zeroed. */
struct file_access {
        struct open_helper helper;
        VECTOR(struct stall) stalls;
        bool has_timed_out;
};

void file_access_free(struct file_access *access);

struct file_view {
        struct file_access *access;
        int root_fd;
        struct root_identity root;
        struct rights rights;
};

/* Opens a regular file for reading. Returns the descriptor or a negative errno. A mount that does
 * not answer gives -ETIMEDOUT after a few seconds, and from then on at once for the files in and
 * below the same folder. */
int file_view_open(const struct file_view *view, const char *path);

/* The same, for those who take an opener. `view` may be NULL, and then nothing can be opened. */
struct file_opener file_view_opener(const struct file_view *view);
