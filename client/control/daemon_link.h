/* Reaching hotlined, and starting one for root where none is running. */
#pragma once

#include "lib/control/protocol.h"

enum daemon_kind {
        DAEMON_SERVICE,  /* listens on HOTLINE_SOCKET */
        DAEMON_ON_DEMAND /* started by a client that runs as root, and gone soon after it is idle */
};

/* Connects to a daemon that is running. -ECONNREFUSED if there is none. `event` may be NULL. */
int daemon_connect_to(enum daemon_kind kind, sd_event *event, sd_bus **out, struct error *err);

/* Connects to the service, or failing that to root's own daemon. `kind` may be NULL. */
int daemon_connect(sd_event *event, sd_bus **out, enum daemon_kind *kind, struct error *err);

/* Calls a method and waits for its answer, saying on stderr what takes long. `reply` may be NULL.
 * It runs the bus meanwhile, so it cannot be called from a handler of that. If a blocked SIGINT,
 * SIGTERM or SIGHUP stays pending for two seconds, it closes the bus and fails with -EINTR. */
int daemon_call(sd_bus *bus, const char *method, sd_bus_message **reply, struct error *err,
                const char *types, ...);

/* The same in two steps, for a call whose arguments the caller appends. */
int daemon_new_call(sd_bus *bus, const char *method, sd_bus_message **out);
int daemon_send(sd_bus_message *call, sd_bus_message **reply, struct error *err);
