#include "daemon/manager/manager.h"

#include <assert.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "daemon/journal.h"
#include "daemon/manager/policy.h"
#include "daemon/manager/recording.h"
#include "daemon/spool/retention.h"
#include "lib/base/descriptor_limit.h"
#include "lib/base/log.h"

#define IDLE_EXIT_US UINT64_C(10000000)
#define ACCEPT_RETRY_US UINT64_C(1000000)
#define RETENTION_INTERVAL_US UINT64_C(600000000)

/* Connections past a user's limit stay for a while, so that they can be told why. */
enum {
        MOST_REFUSED_CONNECTIONS = 16
};

static void set_timer(sd_event_source *timer, uint64_t delay_us)
{
        sd_event_source_set_time_relative(timer, delay_us);
        sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static void update_idleness(struct manager *manager)
{
        bool has_work = manager->recordings.count > 0 || maintenance_is_running(&manager->recovery);

        if (manager->is_stopping && !has_work)
                sd_event_exit(manager->event, 0);
        if (!manager->idle_timer)
                return;

        if (has_work || manager->connections.count > 0)
                sd_event_source_set_enabled(manager->idle_timer, SD_EVENT_OFF);
        else
                set_timer(manager->idle_timer, IDLE_EXIT_US);
}

static void update_status(struct manager *manager)
{
        size_t count = manager->recordings.count;

        if (count == 0)
                sd_notify(false, "STATUS=Idle");
        else
                sd_notifyf(false, "STATUS=%s %zu session%s",
                           manager->is_stopping ? "Finishing" : "Recording", count,
                           count == 1 ? "" : "s");
        update_idleness(manager);
}

static int set_variable(const char *variable, uint64_t value)
{
        char text[24];

        snprintf(text, sizeof(text), "%llu", (unsigned long long)value);
        return setenv(variable, text, /* replace= */ true);
}

static void request_retention(struct manager *manager)
{
        const struct settings *settings = &manager->settings;

        if (set_variable(RETENTION_AGE_VARIABLE, settings->retention.age_s) < 0 ||
            set_variable(RETENTION_SIZE_VARIABLE, settings->retention.size_bytes) < 0) {
                log_ignored(negative_errno(), /* err= */ NULL,
                            "passing on the settings of retention");
                return;
        }
        if (settings->retention.age_s == UNLIMITED && settings->retention.size_bytes == UNLIMITED)
                return;
        if (!manager->is_stopping)
                maintenance_request(&manager->retention);
        set_timer(manager->retention_timer, RETENTION_INTERVAL_US);
}

static int on_retention_time(_unused_ sd_event_source *timer, _unused_ uint64_t time_us,
                             void *context)
{
        request_retention(context);
        return 0;
}

static void on_recovery_done(void *context)
{
        struct manager *manager = context;

        /* From the end, because a recording may remove itself. */
        for (size_t i = manager->recordings.count; i-- > 0;)
                recording_after_recovery(manager->recordings.items[i]);
        always_on_check(manager);
        update_idleness(manager);
}

int manager_add_recording(struct manager *manager, struct recording *recording)
{
        int r = vector_push(&manager->recordings, recording);

        update_status(manager);
        return r;
}

void manager_remove_recording(struct manager *manager, struct recording *recording)
{
        assert(!recording->bus && !recording->process);

        if (recording->is_series)
                always_on_check(manager);
        vector_remove_value(&manager->recordings, recording);
        recording_free(recording);
        request_retention(manager);
        update_status(manager);
}

void manager_remove_connection(struct manager *manager, struct connection *connection)
{
        for (size_t i = manager->recordings.count; i-- > 0;)
                if (manager->recordings.items[i]->client == connection)
                        recording_lose_client(manager->recordings.items[i]);

        vector_remove_value(&manager->connections, connection);
        connection_free(connection);
        update_idleness(manager);
}

static void apply_connection_limit(struct manager *manager, struct connection *connection)
{
        struct connection *oldest_refused = NULL;
        size_t served = 0, refused = 0;

        vector_foreach(other, &manager->connections) {
                if ((*other)->peer.uid != connection->peer.uid)
                        continue;
                if (!(*other)->refusal)
                        served++;
                else if (refused++ == 0)
                        oldest_refused = *other;
        }

        connection->refusal = policy_check_connections(&manager->settings, &connection->peer,
                                                       served, &connection->reason);
        if (connection->refusal && refused >= MOST_REFUSED_CONNECTIONS)
                manager_remove_connection(manager, oldest_refused);
}

static int accept_connection(struct manager *manager, int listen_fd)
{
        int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0)
                return negative_errno();

        _cleanup_(connection_freep) struct connection *connection = NULL;
        int r = connection_new(manager, fd, &connection);
        if (r < 0)
                return r;

        apply_connection_limit(manager, connection);
        if (vector_push(&manager->connections, connection) < 0)
                return -ENOMEM;

        connection = NULL;
        update_idleness(manager);
        return 0;
}

static int on_connection(sd_event_source *source, int listen_fd, _unused_ uint32_t events,
                         void *context)
{
        struct manager *manager = context;
        struct error err = { 0 };

        int r = accept_connection(manager, listen_fd);
        if (r == -EMFILE || r == -ENFILE || r == -ENOMEM || r == -ENOBUFS) {
                /* The socket stays readable, so the loop would spin until the shortage ends. */
                journal_failure(&err, error_system(&err, r, "cannot take a connection"));
                sd_event_source_set_enabled(source, SD_EVENT_OFF);
                set_timer(manager->accept_retry_timer, ACCEPT_RETRY_US);
        } else {
                /* Any other failure is that of one client, such as one that has already gone. */
                log_ignored(r, /* err= */ NULL, "taking a connection");
        }
        return 0;
}

static int on_accept_retry(_unused_ sd_event_source *timer, _unused_ uint64_t time_us,
                           void *context)
{
        const struct manager *manager = context;
        if (!manager->accepting)
                return 0;

        return sd_event_source_set_enabled(manager->accepting, SD_EVENT_ON);
}

static void stop_listening(struct manager *manager)
{
        manager->accepting = sd_event_source_disable_unref(manager->accepting);
        listener_close(&manager->listener);
}

static void stop(struct manager *manager)
{
        sd_notify(false, "STOPPING=1");
        manager->is_stopping = true;
        stop_listening(manager);

        for (size_t i = manager->recordings.count; i-- > 0;)
                recording_shut_down(manager->recordings.items[i]);
        update_status(manager);
}

static void reload(struct manager *manager)
{
        struct always_on_settings before = manager->settings.always_on;
        struct error err = { 0 };

        int r = settings_load(&manager->settings, &err);
        if (r < 0) {
                journal_failure(&err, error_set(&err, r, "%s; the old settings stay", err.message));
                return;
        }
        journal_write(&(struct journal_entry){ .priority = LOG_INFO, .event = "reload" },
                      "%s was read again", settings_path());
        request_retention(manager);
        always_on_reload(manager,
                         memcmp(&before, &manager->settings.always_on, sizeof(before)) != 0);
}

static int on_signal(_unused_ sd_event_source *source, const struct signalfd_siginfo *info,
                     void *context)
{
        struct manager *manager = context;

        /* A second SIGTERM or SIGINT ends the daemon without waiting for a recorder that hangs. */
        if (info->ssi_signo == SIGHUP)
                reload(manager);
        else if (manager->is_stopping)
                sd_event_exit(manager->event, 0);
        else
                stop(manager);
        return 0;
}

static int on_idle(sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        if (always_on_is_waiting(context))
                set_timer(timer, IDLE_EXIT_US);
        else
                stop(context);
        return 0;
}

static int add_timer(struct manager *manager, sd_event_source **timer,
                     sd_event_time_handler_t handler)
{
        return sd_event_add_time(manager->event, timer, CLOCK_MONOTONIC, UINT64_MAX,
                                 /* accuracy= */ 0, handler, manager);
}

static int make_event_loop(struct manager *manager, bool is_on_demand)
{
        int r = control_new_event_loop(on_signal, manager, &manager->event);
        if (r < 0)
                return r;

        manager->recovery = (struct maintenance){
                .option = "--recover",
                .event = manager->event,
                .done = on_recovery_done,
                .context = manager,
        };
        manager->retention = (struct maintenance){ .option = "--expire", .event = manager->event };

        r = add_timer(manager, &manager->accept_retry_timer, on_accept_retry);
        if (r < 0)
                return r;

        r = add_timer(manager, &manager->retention_timer, on_retention_time);
        if (r < 0)
                return r;

        r = always_on_begin(manager, is_on_demand);
        if (r < 0)
                return r;

        if (is_on_demand)
                return add_timer(manager, &manager->idle_timer, on_idle);
        return sd_event_set_watchdog(manager->event, true);
}

int manager_new(const struct store_path *store, bool is_on_demand, struct manager **out,
                struct error *err)
{
        _cleanup_(manager_freep) struct manager *manager = malloc(sizeof(*manager));
        if (!manager)
                return error_no_memory(err);
        *manager = (struct manager){ .store = *store, .listener = LISTENER_EMPTY };

        /* The client that started us may be a service, and systemd would take our notifications for
         * that service's. */
        if (is_on_demand)
                unsetenv("NOTIFY_SOCKET");

        int r = descriptor_limit_check("hotlined", SPARE_DESCRIPTORS, err);
        if (r < 0)
                return r;

        r = settings_load(&manager->settings, err);
        if (r < 0)
                return r;

        r = make_event_loop(manager, is_on_demand);
        if (r < 0)
                return error_system(err, r, "cannot make an event loop");

        r = listener_open(&manager->listener, store, is_on_demand, err);
        if (r < 0)
                return r;

        r = sd_event_add_io(manager->event, &manager->accepting, manager->listener.fd, EPOLLIN,
                            on_connection, manager);
        if (r < 0)
                return error_system(err, r, "cannot watch the socket");

        *out = take_pointer(manager);
        return 0;
}

int manager_run(struct manager *manager)
{
        maintenance_request(&manager->recovery);
        request_retention(manager);
        update_status(manager);
        sd_notify(false, "READY=1");
        return sd_event_loop(manager->event);
}

void manager_free(struct manager *manager)
{
        if (!manager)
                return;

        stop_listening(manager);
        maintenance_stop(&manager->recovery);
        maintenance_stop(&manager->retention);
        vector_foreach(recording, &manager->recordings)
                recording_free(*recording);
        vector_free(&manager->recordings);
        vector_foreach(connection, &manager->connections)
                connection_free(*connection);
        vector_free(&manager->connections);
        sd_event_source_unref(manager->accept_retry_timer);
        sd_event_source_unref(manager->idle_timer);
        sd_event_source_unref(manager->retention_timer);
        sd_event_source_unref(manager->always_on.timer);
        sd_event_unref(manager->event);
        free(manager);
}
