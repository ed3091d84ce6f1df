/* The daemon's main process: the socket, the clients that are connected, and the recordings. */
#pragma once

#include <sys/socket.h>

#include "lib/base/vector.h"
#include "lib/control/protocol.h"
#include "lib/control/socket.h"

struct connection {
        struct manager *manager;
        sd_bus *bus;
        struct ucred peer;
};

struct manager {
        sd_event *event;
        struct store_path store;
        struct socket_path socket;
        bool is_on_demand;
        bool is_stopping;

        int lock_fd;
        sd_event_source *listener;
        sd_event_source *idle_timer;
        VECTOR(struct connection *) connections;
        VECTOR(struct recording *) recordings;
};

/* Listens on return. -EADDRINUSE if another daemon has the socket. A daemon on demand serves root,
 * and exits when it has been idle for a while. */
int manager_new(const struct store_path *store, bool is_on_demand, struct manager **out,
                struct error *err);
void manager_free(struct manager *manager);
DEFINE_CLEANUP(struct manager *, manager_free)

/* Serves until a signal or idleness ends it, and every recording is finished. */
int manager_run(struct manager *manager);

/* Frees a recording that has nothing left to do. */
void manager_remove_recording(struct manager *manager, struct recording *recording);
