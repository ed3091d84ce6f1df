/* One client. It may stall, flood or send anything, so nothing here waits for it, and what it can
 * make the daemon hold is bounded. */
#pragma once

#include "daemon/manager/peer.h"
#include "lib/control/protocol.h"

struct connection {
        struct manager *manager;
        struct peer peer;
        sd_bus *bus;
        sd_event_source *source;
        uint64_t messages; /* how many have been read to their end */

        /* If the client is past its limit: the answer to every call. */
        int refusal;
        struct error reason;
};

/* Takes over the socket. The connection asks the manager to remove it when it has ended. */
int connection_new(struct manager *manager, int socket, struct connection **out);
void connection_free(struct connection *connection);
DEFINE_CLEANUP(struct connection *, connection_free)
