#include "client/control/daemon_link.h"

#include <stdarg.h>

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

static int send_with_timeout(sd_bus_message *call, uint64_t timeout_us, sd_bus_message **reply,
                             struct error *err)
{
        _cleanup_(sd_bus_error_free) sd_bus_error bus_error = SD_BUS_ERROR_NULL;
        sd_bus *bus = sd_bus_message_get_bus(call);

        int r = sd_bus_call(bus, call, timeout_us, &bus_error, reply);
        if (r >= 0)
                return 0;
        if (sd_bus_is_open(bus) <= 0 || r == -EPIPE)
                return error_set(err, -ECONNRESET, "hotlined closed the connection");
        if (r == -ETIMEDOUT)
                return error_set(err, r, "hotlined does not answer");
        return control_error_from_bus(&bus_error, err);
}

int daemon_new_call(sd_bus *bus, const char *method, sd_bus_message **out)
{
        return sd_bus_message_new_method_call(bus, out, /* destination= */ NULL, CONTROL_OBJECT,
                                              CONTROL_INTERFACE, method);
}

int daemon_send(sd_bus_message *call, sd_bus_message **reply, struct error *err)
{
        return send_with_timeout(call, CONTROL_NO_TIMEOUT, reply, err);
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

        return send_with_timeout(call, HELLO_TIMEOUT_S * NS_PER_S / NS_PER_US, /* reply= */ NULL,
                                 err);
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

/* Returns once the daemon listens, or has found that another does. */
static int start_daemon(struct error *err)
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
                if (now_ns() > deadline_ns) {
                        error_format(err, 0, "hotlined does not start");
                        return error_remedy(err, r, "Run `sudo hotlined` by hand to see why.");
                }

                usleep(MIN(tries, 10) * 10000);
                r = start_daemon(err);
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
