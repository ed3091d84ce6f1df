/* A command that is held until sampling is live. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

enum {
        EXIT_CANNOT_RUN = 126,
        EXIT_NOT_FOUND = 127
};

struct launch {
        pid_t pid;  /* 0 once it has been waited for */
        int socket; /* -1 once the command runs */
};

#define LAUNCH_EMPTY                                                                               \
        {                                                                                          \
                .socket = -1                                                                       \
        }

/* Finds the program and forks. The child keeps the signals and environment that we have now. */
int launch_prepare(struct launch *launch, char *const argv[], struct error *err);

/* Lets it exec. If that fails, the child stays until launch_close(). */
int launch_release(struct launch *launch, const char *name, struct error *err);

/* Ends a child that never ran its command. One that did is left alone. */
void launch_close(struct launch *launch);

/* What a shell would exit with, for a failure of the first two functions. */
static inline int launch_exit_code(int failure)
{
        return failure == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
