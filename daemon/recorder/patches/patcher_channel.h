/* The connections of patchers. Nothing here waits for one, or believes what it says. */
#pragma once

#include "lib/agent/patch_abi.h"
#include "lib/base/error.h"
#include "lib/base/vector.h"

struct patcher_connection {
        int fd; /* -1 once it is over */
        uint32_t pid;
        bool has_message; /* it has yet to be answered */
        struct patcher_message message;
        uint64_t told_ns; /* when it last heard from us, or we from it */

        /* For the owner of the channel. */
        bool is_admitted;
        struct patched_binary *unreported; /* it has this plan, and has not told the outcome */
};

struct patcher_channel {
        int listener; /* the request's */
        int also_fd;
        int poll_fd;
        VECTOR(struct patcher_connection) connections;
};

/* The channel needs patcher_channel_free() even after a failure. `also_fd` makes `poll_fd` readable
 * too, each time that it becomes so. */
int patcher_channel_open(struct patcher_channel *channel, int listener, int also_fd,
                         struct error *err);
void patcher_channel_free(struct patcher_channel *channel);

/* Hangs up on everyone, and has later patchers refused at once. `poll_fd` stays open, and quiet. */
void patcher_channel_stop(struct patcher_channel *channel);

/* Takes new connections, and a message from each that has one. Returns whether there was either. */
bool patcher_channel_receive(struct patcher_channel *channel);

/* Forgets the connections that are over. */
void patcher_channel_prune(struct patcher_channel *channel);

/* `fd` may be -1. Returns false, with the connection over, if the patcher did not take it. */
bool patcher_connection_answer(struct patcher_connection *connection,
                               struct recorder_message answer, int fd);

/* Now and then, tells a patcher that its answer is on its way. */
void patcher_connection_reassure(struct patcher_connection *connection);
