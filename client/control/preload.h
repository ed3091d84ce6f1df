/* Loads the agent or the patcher into a launched command. This is the only change that hotline ever
 * makes to a target, and it makes it only on request. */
#pragma once

#include "lib/base/error.h"

/* Zeroed, it preloads nothing. */
struct preload {
        char *agent_path;
        uint64_t agent_inode;
        uint64_t heap_every;

        char *patcher_path;
        char channel_name[32]; /* empty unless `channel_fd` has been made */
        int channel_fd;        /* it listens for patchers */
};

/* Finds the agent, and refuses a command whose heap it is known not to see, or could harm. */
int preload_prepare_heap(struct preload *preload, const char *command, uint64_t heap_every,
                         struct error *err);

/* Finds the patcher and makes its socket. Refuses a command that it is known not to start in. */
int preload_prepare_patcher(struct preload *preload, const char *command, struct error *err);

/* Once the recorder has the socket, we must not keep patchers waiting at it if the recorder dies.
 */
void preload_close_channel(struct preload *preload);

void preload_free(struct preload *preload);

/* For the process that is about to exec, as the user that it will run as: sets its environment.
 * Fails if that user cannot read what is preloaded. */
int preload_enter(const struct preload *preload);
