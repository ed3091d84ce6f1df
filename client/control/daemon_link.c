#include "client/control/daemon_link.h"

#include <poll.h>
#include <signal.h>
#include <stdarg.h>

#include "client/control/daemon_monitor.h"
#include "config.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/spawn.h"
#include "lib/control/socket.h"

enum {
        HELLO_TIMEOUT_S = 20,
        START_TIMEOUT_S = 10
};

/* After a signal, a daemon that is well gets this long to answer. */
#define SIGNAL_GRACE_NS (2 * NS_PER_S)

/* A command that has a recording to end blocks these signals, and leaves them to its own loop. */
static bool is_asked_to_end(void)
{
        sigset_t pending;

        return sigpending(&pending) == 0 &&
               (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
                sigismember(&pending, SIGHUP));
}

static int on_reply(sd_bus_message *reply, void *context, _unused_ sd_bus_error *error)
{
        *(sd_bus_message **)context = sd_bus_message_ref(reply);
        return 0;
}

/* Runs the bus until on_reply() has set `*reply`. sd_bus_call() would wait in silence, and through
 * any signal that is blocked. */
static int await_reply(sd_bus *bus, uint64_t deadline_ns, sd_bus_message *const *reply,
                       struct error *err)
{
        _cleanup_(daemon_monitor_stop) struct daemon_monitor monitor = { 0 };
        uint64_t grace_end_ns = UINT64_MAX;

        int r = daemon_monitor_start(&monitor, bus);
        if (r < 0)
                return error_system(err, r, "cannot talk to hotlined");

        while (!*reply) {
                r = sd_bus_process(bus, /* message= */ NULL);
                if (r < 0 || (!*reply && sd_bus_is_open(bus) <= 0))
                        return error_set(err, -ECONNRESET, "hotlined closed the connection");
                if (r > 0)
                        continue;

                daemon_monitor_check(&monitor);
                if (is_asked_to_end())
                        grace_end_ns = MIN(grace_end_ns, now_ns() + SIGNAL_GRACE_NS);
                if (now_ns() > grace_end_ns)
                        return error_set(err, -EINTR, "interrupted while waiting for %s",
                                         monitor.awaited[0] ? monitor.awaited : "hotlined");
                if (now_ns() > deadline_ns)
                        return error_set(err, -ETIMEDOUT, "hotlined does not answer");

                r = sd_bus_wait(bus, DAEMON_MONITOR_INTERVAL_MS * NS_PER_MS / NS_PER_US);
                if (r < 0 && r != -EINTR)
                        return error_system(err, r, "cannot talk to hotlined");
        }
        return 0;
}

static int send_until(sd_bus_message *call, uint64_t deadline_ns, sd_bus_message **out,
                      struct error *err)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        _cleanup_(sd_bus_slot_unrefp) sd_bus_slot *slot = NULL;
        sd_bus *bus = sd_bus_message_get_bus(call);

        int r = sd_bus_call_async(bus, &slot, call, on_reply, &reply, CONTROL_NO_TIMEOUT);
        if (r == -ENOTCONN || r == -ECONNRESET || r == -EPIPE)
                return error_set(err, -ECONNRESET, "hotlined closed the connection");
        if (r < 0)
                return error_system(err, r, "cannot talk to hotlined");

        r = await_reply(bus, deadline_ns, &reply, err);
        if (r == -EINTR || r == -ETIMEDOUT)
                sd_bus_close(bus); /* or whatever came next would wait for it again */
        if (r < 0)
                return r;

        /* sd-bus makes this answer up when the connection ends. */
        if (sd_bus_message_is_method_error(reply, SD_BUS_ERROR_NO_REPLY))
                return error_set(err, -ECONNRESET, "hotlined closed the connection");
        if (sd_bus_message_is_method_error(reply, /* name= */ NULL))
                return control_error_from_bus(sd_bus_message_get_error(reply), err);

        if (out)
                *out = take_pointer(reply);
        return 0;
}

int daemon_new_call(sd_bus *bus, const char *method, sd_bus_message **out)
{
        return sd_bus_message_new_method_call(bus, out, /* destination= */ NULL, CONTROL_OBJECT,
                                              CONTROL_INTERFACE, method);
}

int daemon_send(sd_bus_message *call, sd_bus_message **reply, struct error *err)
{
        return send_until(call, /* deadline_ns= */ UINT64_MAX, reply, err);
}

int daemon_call(sd_bus *bus, const char *method, sd_bus_message **reply, struct error *err,
                const char *types, ...)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *call = NULL;
        va_list arguments;

        int r = daemon_new_call(bus, method, &call);
        if (r < 0)
                return error_system(err, r, "cannot talk to hotlined");

        va_start(arguments, types);
        r = sd_bus_message_appendv(call, types, arguments);
        va_end(arguments);
        if (r < 0)
                return error_system(err, r, "cannot talk to hotlined");

        return daemon_send(call, reply, err);
}

/* The daemon refuses a client of another version, or with another store. */
static int say_hello(sd_bus *bus, const struct store_path *store, struct error *err)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *call = NULL;

        if (daemon_new_call(bus, "Hello", &call) < 0 ||
            sd_bus_message_append(call, "ss", HOTLINE_VERSION, store->text) < 0)
                return error_system(err, -ECONNRESET, "cannot talk to hotlined");

        return send_until(call, now_ns() + HELLO_TIMEOUT_S * NS_PER_S, /* out= */ NULL, err);
}

int daemon_connect_to(enum daemon_kind kind, sd_event *event, sd_bus **out, struct error *err)
{
        struct store_path store;
        struct socket_path path;

        int r = store_root(&store, err);
        if (r < 0)
                return r;

        r = socket_path_of_service(&path, err);
        if (r < 0)
                return r;

        if (kind == DAEMON_ON_DEMAND)
                path = socket_path_on_demand(&path, &store);

        int fd = socket_connect(&path);
        if (fd == -ENOENT || fd == -ECONNREFUSED || fd == -ENOTDIR)
                return error_set(err, -ECONNREFUSED, "no hotlined is listening on %s", path.text);
        if (fd < 0)
                return error_system(err, fd, "cannot connect to %s", path.text);

        _cleanup_(sd_bus_close_unrefp) sd_bus *bus = NULL;
        r = control_open_bus(fd, CONTROL_CLIENT, event, &bus);
        if (r < 0) {
                error_format(err, r, "cannot talk to hotlined");
                return -ECONNREFUSED;
        }

        /* A daemon that closes the connection is on its way out, and counts as gone. */
        r = say_hello(bus, &store, err);
        if (r < 0)
                return r == -ECONNRESET ? -ECONNREFUSED : r;

        *out = take_pointer(bus);
        return 0;
}

static int explain_no_start(int code, struct error *err)
{
        error_format(err, 0, "hotlined does not start");
        return error_remedy(err, code, "Run `sudo hotlined` by hand to see why.");
}

/* Waits for a new daemon to close its end of the pipe, or to write why it failed. */
static int await_start(int fd, uint64_t deadline_ns, struct error *err)
{
        const unsigned intervals_before_telling = 4000 / DAEMON_MONITOR_INTERVAL_MS;
        struct pollfd input = { .fd = fd, .events = POLLIN };

        for (unsigned i = 1; poll(&input, 1, DAEMON_MONITOR_INTERVAL_MS) <= 0; i++) {
                if (is_asked_to_end())
                        return error_set(err, -EINTR, "interrupted while hotlined was starting");
                if (now_ns() > deadline_ns)
                        return explain_no_start(-ETIMEDOUT, err);
                if (i == intervals_before_telling)
                        fputs("hotline: waiting for hotlined to start\n", stderr);
        }
        return 0;
}

/* Returns once the daemon listens, or has found that another does. */
static int start_daemon(uint64_t deadline_ns, struct error *err)
{
        _cleanup_free_ char *program = NULL;
        int ends[2];

        int r = spawn_find_program("hotlined", &program, err);
        if (r < 0)
                return r;
        if (pipe2(ends, O_CLOEXEC) < 0)
                return error_errno(err, "cannot start hotlined");
        _cleanup_close_ int ours = ends[0];

        const char *const argv[] = { "hotlined", "--on-demand", NULL };
        r = spawn(program, argv, ends[1], SPAWN_DETACHED, err);
        close(ends[1]);
        if (r < 0)
                return r;

        r = await_start(ours, deadline_ns, err);
        if (r < 0)
                return r;

        struct error reason;
        if (TEMP_FAILURE_RETRY(read(ours, &reason, sizeof(reason))) != sizeof(reason))
                return 0;
        *err = reason;
        return -EIO;
}

/* The daemon inherits these variables, but not the working folder. */
static int make_paths_absolute(struct error *err)
{
        struct store_path store;
        struct socket_path socket;
        _cleanup_free_ char *settings = realpath(getenv("HOTLINE_CONFIG") ?: "", NULL);

        int r = store_root(&store, err);
        if (r < 0)
                return r;

        r = socket_path_of_service(&socket, err);
        if (r < 0)
                return r;

        if (setenv("HOTLINE_DIR", store.text, /* overwrite= */ true) < 0 ||
            setenv("HOTLINE_SOCKET", socket.text, /* overwrite= */ true) < 0 ||
            (settings && setenv("HOTLINE_CONFIG", settings, /* overwrite= */ true) < 0))
                return error_no_memory(err);
        return 0;
}

static int connect_on_demand(sd_event *event, sd_bus **out, struct error *err)
{
        uint64_t deadline_ns = now_ns() + START_TIMEOUT_S * NS_PER_S;

        int r = make_paths_absolute(err);
        if (r < 0)
                return r;

        for (unsigned tries = 0;; tries++) {
                r = daemon_connect_to(DAEMON_ON_DEMAND, event, out, err);
                if (r != -ECONNREFUSED)
                        return r;
                if (now_ns() > deadline_ns)
                        return explain_no_start(r, err);

                usleep(MIN(tries, 10) * 10000);
                r = start_daemon(deadline_ns, err);
                if (r < 0)
                        return r;
        }
}

int daemon_connect(sd_event *event, sd_bus **out, enum daemon_kind *kind, struct error *err)
{
        if (kind)
                *kind = DAEMON_SERVICE;

        int r = daemon_connect_to(DAEMON_SERVICE, event, out, err);
        if (r == -ECONNREFUSED && geteuid() != 0) {
                error_format(err, 0, "only root can start a daemon, and %s", err->message);
                return error_remedy(err, -EPERM,
                                    "Run it with sudo; the session will still be yours. Or start "
                                    "the service: `sudo systemctl enable --now hotlined.socket`.");
        }

        /* Root need not make do with a service of another version or store. */
        if (geteuid() != 0 || (r != -ECONNREFUSED && r != -EPROTONOSUPPORT && r != -EXDEV))
                return r;
        if (kind)
                *kind = DAEMON_ON_DEMAND;

        /* A daemon on demand outlives this process, so it cannot share its stderr. */
        log_ignored(r, err,
                    "using a daemon on demand, whose log is lost "
                    "(run hotlined by hand to see it)");
        r = connect_on_demand(event, out, err);
        if (r < 0)
                return r;

        *err = (struct error){ 0 };
        return 0;
}
