/* The control interface: sd-bus, peer to peer. docs/architecture.md lists the methods and signals.
 * A recorder speaks a part of the same interface to the daemon that started it. */
#pragma once

#include <systemd/sd-bus.h>
#include <systemd/sd-event.h>

#include "lib/base/error.h"

#define CONTROL_OBJECT "/org/hotline/Control1"
#define CONTROL_INTERFACE "org.hotline.Control1"

/* Sealing a large session takes as long as it takes. */
#define CONTROL_NO_TIMEOUT UINT64_MAX

enum control_role {
        CONTROL_CLIENT,
        CONTROL_SERVER
};

/* Starts a bus on a connected socket, which it takes over. `event` may be NULL. */
int control_open_bus(int socket, enum control_role role, sd_event *event, sd_bus **out);

int control_watch_signal(sd_bus *bus, const char *name, sd_bus_message_handler_t handler,
                         void *context);
int control_watch_disconnect(sd_bus *bus, sd_bus_message_handler_t handler, void *context);

/* An event loop that takes SIGTERM, SIGINT and SIGHUP to `on_signal`, and can watch children. */
int control_new_event_loop(sd_event_signal_handler_t on_signal, void *context, sd_event **out);

/* A failure crosses the bus as the errno's usual name, with the remedy as a second line. */
int control_error_to_bus(const struct error *err, int code, sd_bus_error *out);
int control_error_from_bus(const sd_bus_error *bus_error, struct error *err);

/* Answers a call with a failure. */
int control_reply_error(sd_bus_message *call, const struct error *err, int code);
