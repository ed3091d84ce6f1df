/* A command that is held until sampling is live. Each of its runs is a process of its own from the
 * start, so the daemon can tell them apart. */
#pragma once

#include "client/control/account.h"
#include "client/control/preload.h"
#include "lib/base/vector.h"

/* In the command's environment: the id of its session. */
#define SESSION_VARIABLE "HOTLINE_SESSION"

enum {
        EXIT_CANNOT_RUN = 126,
        EXIT_NOT_FOUND = 127,
        MOST_RUNS = 250, /* each takes a process and two descriptors until it begins */
};

struct held_run {
        pid_t pid;
        int socket; /* -1 once the command runs */
};

/* Set the fields down to `preload`, and zero the rest. */
struct launch {
        char *const *argv;
        const struct passwd *user; /* NULL for our own. It is needed only by launch_prepare() */
        const struct preload *preload;

        VECTOR(struct held_run) runs;
        size_t begun;       /* how many of them have been released */
        pid_t pid;          /* of the one that runs, or 0 once it has been waited for */
        off_t input_offset; /* where each run finds its standard input, or -1 */
};

/* Finds the program, and forks for each run. They keep the signals and environment that we have
 * now. */
int launch_prepare(struct launch *launch, size_t runs, struct error *err);

/* Lets the next run exec. If that fails, its process stays until launch_close(). */
int launch_release(struct launch *launch, uint32_t session_id, struct error *err);

/* Ends the processes that never ran the command. One that did is left alone. */
void launch_close(struct launch *launch);

/* What a shell would exit with, for a failure of the first two functions. */
static inline int launch_exit_code(int failure)
{
        return failure == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
