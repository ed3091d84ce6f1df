/* Loads the agent into a launched command. This is the only change that hotline ever makes to a
 * target, and it makes it only on request. */
#pragma once

#include "lib/base/error.h"

/* Zeroed, it preloads nothing. */
struct preload {
        char *agent_path;
        uint64_t agent_inode;
        uint64_t heap_every;
};

/* Finds the agent, and refuses a command whose heap it is known not to see, or could harm. */
int preload_prepare_heap(struct preload *preload, const char *command, uint64_t heap_every,
                         struct error *err);
void preload_free(struct preload *preload);

/* For the process that is about to exec, as the user that it will run as: sets its environment.
 * Fails if that user cannot read the agent. */
int preload_enter(const struct preload *preload);
