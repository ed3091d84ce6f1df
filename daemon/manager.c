#include "daemon/manager.h"

#include <sys/epoll.h>
#include <sys/file.h>

#include "daemon/bus.h"
#include "daemon/recording.h"
#include "daemon/session_files.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

enum {
        IDLE_EXIT_US = 10 * 1000 * 1000
};

static void update_idleness(struct manager *manager)
{
        if (manager->is_stopping && manager->recordings.count == 0)
                sd_event_exit(manager->event, 0);
        if (!manager->idle_timer)
                return;

        bool is_idle = manager->connections.count == 0 && manager->recordings.count == 0;
        sd_event_source_set_time_relative(manager->idle_timer, IDLE_EXIT_US);
        sd_event_source_set_enabled(manager->idle_timer, is_idle ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

void manager_remove_recording(struct manager *manager, struct recording *recording)
{
        vector_remove_value(&manager->recordings, recording);
        recording_free(recording);
        update_idleness(manager);
}

static void connection_free(struct connection *connection)
{
        sd_bus_close_unref(connection->bus);
        free(connection);
}
DEFINE_CLEANUP(struct connection *, connection_free)

static int on_disconnect(_unused_ sd_bus_message *message, void *context,
                         _unused_ sd_bus_error *error)
{
        struct connection *connection = context;
        struct manager *manager = connection->manager;

        /* From the end, because a recording may remove itself. */
        for (size_t i = manager->recordings.count; i-- > 0;)
                if (manager->recordings.items[i]->client == connection)
                        recording_lose_client(manager->recordings.items[i]);

        vector_remove_value(&manager->connections, connection);
        connection_free(connection);
        update_idleness(manager);
        return 0;
}

static int add_connection(struct manager *manager, int listen_fd)
{
        _cleanup_close_ int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0)
                return errno == EAGAIN || errno == ECONNABORTED ? 0 : negative_errno();

        _cleanup_(connection_freep) struct connection *connection = calloc(1, sizeof(*connection));
        if (!connection)
                return -ENOMEM;
        connection->manager = manager;
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &connection->peer,
                       &(socklen_t){ sizeof(connection->peer) }) < 0)
                return negative_errno();

        int r = control_open_bus(take_fd(fd), CONTROL_SERVER, manager->event, &connection->bus);
        if (r >= 0)
                r = bus_serve(connection);
        if (r >= 0)
                r = control_watch_disconnect(connection->bus, on_disconnect, connection);
        if (r >= 0)
                r = vector_push(&manager->connections, connection);
        if (r < 0)
                return r;

        connection = NULL;
        update_idleness(manager);
        return 0;
}

static int on_connection(_unused_ sd_event_source *source, int fd, _unused_ uint32_t events,
                         void *context)
{
        struct error err = { 0 };

        int r = add_connection(context, fd);
        if (r < 0)
                error_print(&err, error_system(&err, r, "cannot take a connection"));
        return 0;
}

static void stop_listening(struct manager *manager)
{
        if (manager->listener)
                unlink(manager->socket.text);
        manager->listener = sd_event_source_disable_unref(manager->listener);
        closep(&manager->lock_fd);
}

static void stop(struct manager *manager)
{
        manager->is_stopping = true;
        stop_listening(manager);

        for (size_t i = manager->recordings.count; i-- > 0;)
                recording_shut_down(manager->recordings.items[i]);
        update_idleness(manager);
}

static int on_signal(_unused_ sd_event_source *source, _unused_ const struct signalfd_siginfo *info,
                     void *context)
{
        stop(context);
        return 0;
}

static int on_idle(_unused_ sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        stop(context);
        return 0;
}

/* Only the holder of the lock beside the socket may replace or remove it. */
static int listen_on_socket(struct manager *manager)
{
        const char *path = manager->socket.text;
        _cleanup_free_ char *folder = strndup(path, text_basename(path) - path);
        _cleanup_free_ char *lock = text_format("%s.lock", path);

        int r = folder && lock ? file_make_folders(folder, 0755) : -ENOMEM;
        if (r < 0)
                return r;

        manager->lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (manager->lock_fd < 0 || flock(manager->lock_fd, LOCK_EX | LOCK_NB) < 0)
                return errno == EWOULDBLOCK ? -EADDRINUSE : negative_errno();

        struct stat status;
        if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
                return -EEXIST;
        unlink(path);

        _cleanup_close_ int fd =
                socket_listen(&manager->socket, manager->is_on_demand ? 0600 : 0666);
        r = fd < 0 ? fd
                   : sd_event_add_io(manager->event, &manager->listener, fd, EPOLLIN, on_connection,
                                     manager);
        if (r < 0)
                return r;

        fd = -1;
        return sd_event_source_set_io_fd_own(manager->listener, true);
}

int manager_new(const struct store_path *store, bool is_on_demand, struct manager **out,
                struct error *err)
{
        _cleanup_(manager_freep) struct manager *manager = malloc(sizeof(*manager));
        if (!manager)
                return error_no_memory(err);
        *manager = (struct manager){ .store = *store, .is_on_demand = is_on_demand, .lock_fd = -1 };

        int r = socket_path_of_service(&manager->socket, err);
        if (r < 0)
                return r;
        if (is_on_demand)
                manager->socket = socket_path_on_demand(&manager->socket, store);

        r = control_new_event_loop(on_signal, manager, &manager->event);
        if (r >= 0 && is_on_demand)
                r = sd_event_add_time_relative(manager->event, &manager->idle_timer,
                                               CLOCK_MONOTONIC, IDLE_EXIT_US, 0, on_idle, manager);
        if (r < 0)
                return error_system(err, r, "cannot make an event loop");

        r = listen_on_socket(manager);
        if (r == -EADDRINUSE)
                return error_set(err, r, "another hotlined is serving %s", manager->socket.text);
        if (r < 0) {
                error_format(err, r, "cannot listen on %s", manager->socket.text);
                return error_remedy(
                        err, r, "Set HOTLINE_SOCKET to a path in a folder that can be written.");
        }

        *out = take_pointer(manager);
        return 0;
}

int manager_run(struct manager *manager)
{
        struct error err = { 0 };

        int r = live_sessions_recover(&manager->store, &err);
        if (r < 0)
                error_print(&err, r);
        return sd_event_loop(manager->event);
}

void manager_free(struct manager *manager)
{
        if (!manager)
                return;

        stop_listening(manager);
        vector_foreach(recording, &manager->recordings)
                recording_free(*recording);
        vector_free(&manager->recordings);
        vector_foreach(connection, &manager->connections)
                connection_free(*connection);
        vector_free(&manager->connections);
        sd_event_source_unref(manager->idle_timer);
        sd_event_unref(manager->event);
        free(manager);
}
