/* The daemon's main process: the socket, the clients that are connected, and the recordings. It
 * waits for nothing but its event loop. */
#pragma once

#include "daemon/manager/always_on.h"
#include "daemon/manager/connection.h"
#include "daemon/manager/listener.h"
#include "daemon/manager/maintenance.h"
#include "daemon/settings.h"

struct manager {
        sd_event *event;
        struct store_path store;
        struct settings settings;
        bool is_stopping;

        struct listener listener;
        sd_event_source *accepting;
        sd_event_source *accept_retry_timer; /* turns `accepting` on again after a shortage */
        sd_event_source *idle_timer;         /* of a daemon on demand */
        sd_event_source *retention_timer;
        struct maintenance recovery;
        struct maintenance retention;
        struct always_on always_on;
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

int manager_add_recording(struct manager *manager, struct recording *recording);

/* These two free what they remove. */
void manager_remove_recording(struct manager *manager, struct recording *recording);
void manager_remove_connection(struct manager *manager, struct connection *connection);
