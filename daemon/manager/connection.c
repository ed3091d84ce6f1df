#include "daemon/manager/connection.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "daemon/manager/bus.h"
#include "daemon/manager/manager.h"
#include "lib/base/log.h"

/* Left to itself, sd-bus would buffer an unfinished message of up to 128 MiB, with any number of
 * descriptors, and 384,000 answers for a client that does not read. So the bus is not attached to
 * the event loop. It is driven from here, a step at a time, and checked after each. */
enum {
        MOST_UNREAD_ANSWERS = 64,
        STEPS_PER_TURN = 32,
        SEND_BUFFER_BYTES = 64 << 10, /* where sd-bus asks for 8 MiB */
};

void connection_free(struct connection *connection)
{
        sd_event_source_disable_unref(connection->source);
        sd_bus_close_unref(connection->bus);
        peer_free(&connection->peer);
        free(connection);
}

static int on_message(sd_bus_message *message, void *context, sd_bus_error *error)
{
        struct connection *connection = context;

        connection->messages++;
        if (connection->refusal &&
            sd_bus_message_is_method_call(message, /* interface= */ NULL, /* member= */ NULL))
                return control_error_to_bus(&connection->reason, connection->refusal, error);
        return 0;
}

static uint64_t count_unread(const struct connection *connection)
{
        uint64_t count = 0;

        sd_bus_get_n_queued_write(connection->bus, &count);
        return count;
}

/* Returns 1 if there may be more to do. An honest client's message is small and sent in one write,
 * so a step that reads only a part of one ends the connection. */
static int take_step(struct connection *connection)
{
        bool is_authenticated = sd_bus_is_ready(connection->bus) > 0;
        uint64_t messages = connection->messages, unread = count_unread(connection);

        int r = sd_bus_process(connection->bus, /* message= */ NULL);
        if (r < 0 || sd_bus_is_open(connection->bus) <= 0)
                return -ECONNRESET;
        if (r > 0 && is_authenticated && connection->messages == messages &&
            count_unread(connection) == unread)
                return -EBADMSG;
        if (count_unread(connection) > MOST_UNREAD_ANSWERS)
                return -ENOBUFS;
        return r;
}

/* Takes a bounded number of steps, so that other clients get their turn. */
static int take_turn(struct connection *connection)
{
        if (sd_bus_is_open(connection->bus) <= 0)
                return -ECONNRESET;

        for (int step = 0; step < STEPS_PER_TURN; step++) {
                int r = take_step(connection);
                if (r <= 0)
                        return r;
        }
        return 0;
}

static int on_ready(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                    void *context)
{
        struct connection *connection = context;
        int r = take_turn(connection);
        if (r >= 0)
                return 0;

        if (r != -ECONNRESET)
                log_ignored(r, /* err= */ NULL, "serving a client of user %u",
                            connection->peer.uid);
        manager_remove_connection(connection->manager, connection);
        return 0;
}

/* A bus that broke as we wrote to it asks for no events. It is then polled for any, so that
 * on_ready() runs and removes the connection. */
static int before_waiting(sd_event_source *source, void *context)
{
        const struct connection *connection = context;
        int events = sd_bus_get_events(connection->bus);

        return sd_event_source_set_io_events(source, events > 0 ? events : EPOLLIN | EPOLLOUT);
}

int connection_new(struct manager *manager, int socket, struct connection **out)
{
        _cleanup_close_ int owned = socket;
        _cleanup_(connection_freep) struct connection *connection = calloc(1, sizeof(*connection));
        if (!connection)
                return -ENOMEM;
        connection->manager = manager;

        int r = peer_read(socket, &connection->peer);
        if (r < 0)
                return r;

        r = control_open_bus(take_fd(owned), CONTROL_SERVER, /* event= */ NULL, &connection->bus);
        if (r < 0)
                return r;

        if (setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_BYTES }, sizeof(int)) < 0)
                return negative_errno();

        r = sd_bus_add_filter(connection->bus, /* slot= */ NULL, on_message, connection);
        if (r < 0)
                return r;

        r = bus_serve(connection);
        if (r < 0)
                return r;

        r = sd_event_add_io(manager->event, &connection->source, socket, EPOLLIN, on_ready,
                            connection);
        if (r < 0)
                return r;

        r = sd_event_source_set_prepare(connection->source, before_waiting);
        if (r < 0)
                return r;

        *out = take_pointer(connection);
        return 0;
}
