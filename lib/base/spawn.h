/* Starting hotline's own programs, and referring to processes by pidfd. */
#pragma once

#include "lib/base/error.h"

/* The descriptor on which a spawned program finds its parent. */
enum {
        SPAWN_CHANNEL_FD = 3
};

enum spawn_flags {
        /* The program outlives us: it is nobody's child, has its own session, and no stderr. */
        SPAWN_DETACHED = 1 << 0,
        SPAWN_EMPTY_ENVIRONMENT = 1 << 1, /* but for HOTLINE_LOG */
        SPAWN_NORMAL_PRIORITY = 1 << 2,   /* even if ours is urgent */
};

/* Finds another of hotline's programs: beside this one, or where it is installed. */
int spawn_find_program(const char *name, char **path, struct error *err);

/* Runs the program at `path` with `channel_fd` as SPAWN_CHANNEL_FD and none of our other
 * descriptors but stderr. Returns its PID, or 0 if it is detached. */
pid_t spawn(const char *path, const char *const argv[], int channel_fd, enum spawn_flags flags,
            struct error *err);

/* Leaves the terminal, the working folder and every descriptor from `first_closed_fd` up, and
 * puts /dev/null in place of the standard ones. */
void spawn_detach_self(int first_closed_fd);

/* Returns a descriptor for the process, or a negative errno. */
int process_fd_open(pid_t pid);

/* The PID behind a pidfd in our namespace. -ESRCH if the process has gone or cannot be seen. */
pid_t process_fd_pid(int pidfd);
