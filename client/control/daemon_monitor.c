#include "client/control/daemon_monitor.h"

#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/process_state.h"
#include "lib/base/text.h"

#define TELL_OF_STOPPED_AFTER_NS (2 * NS_PER_S)
#define TELL_AFTER_NS (4 * NS_PER_S)

/* A recorder and its worker take turns at being busy, which is not worth a line each time. */
#define TELL_AGAIN_AFTER_NS (5 * NS_PER_S)

static void write_line(const struct daemon_monitor *monitor, const char *prefix, const char *text)
{
        if (monitor->progress)
                progress_clear(monitor->progress);
        terminal_line(&(struct terminal){ .file = stderr }, STYLE_PLAIN, "hotline: %s%s", prefix,
                      text);
}

static void tell_awaited(struct daemon_monitor *monitor, const char *awaited)
{
        if (!awaited[0] || text_equal(awaited, monitor->awaited) ||
            (monitor->awaited[0] && now_ns() - monitor->told_ns < TELL_AGAIN_AFTER_NS))
                return;

        text_copy(monitor->awaited, sizeof(monitor->awaited), awaited);
        monitor->told_ns = now_ns();
        write_line(monitor, "waiting for ", awaited);
}

/* The text of a signal with this name, or NULL for any other message. */
static const char *read_text(sd_bus_message *message, const char *name)
{
        const char *text;

        if (sd_bus_message_is_signal(message, CONTROL_INTERFACE, name) <= 0 ||
            sd_bus_message_read(message, "us", /* id= */ NULL, &text) <= 0)
                return NULL;
        return text;
}

static int on_message(sd_bus_message *message, void *context, _unused_ sd_bus_error *error)
{
        struct daemon_monitor *monitor = context;
        const char *awaited = read_text(message, "Waiting");
        const char *warning = read_text(message, "Warning");

        monitor->heard_ns = now_ns();
        if (awaited)
                tell_awaited(monitor, awaited);
        else
                monitor->awaited[0] = '\0';
        if (warning)
                write_line(monitor, "warning: ", warning);
        return 0;
}

int daemon_monitor_start(struct daemon_monitor *monitor, sd_bus *bus)
{
        struct ucred peer;
        socklen_t size = sizeof(peer);

        if (getsockopt(sd_bus_get_fd(bus), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
                monitor->daemon_pid = peer.pid;
        monitor->heard_ns = now_ns();
        return sd_bus_add_filter(bus, &monitor->filter, on_message, monitor);
}

void daemon_monitor_stop(struct daemon_monitor *monitor)
{
        monitor->filter = sd_bus_slot_unref(monitor->filter);
}

bool daemon_monitor_check(struct daemon_monitor *monitor)
{
        uint64_t silent_ns = now_ns() - monitor->heard_ns;
        if (silent_ns < TELL_OF_STOPPED_AFTER_NS)
                return false;

        /* The socket's peer is whoever made it, which may be systemd. */
        struct process_state peer = process_state_read(monitor->daemon_pid);
        bool is_daemon = text_equal(peer.name, "hotlined");
        bool is_stopped = is_daemon && peer.activity == PROCESS_STOPPED;
        if (!is_stopped && silent_ns < TELL_AFTER_NS)
                return false;

        char process[32] = "", awaited[sizeof(monitor->awaited)];
        if (is_daemon)
                snprintf(process, sizeof(process), " (process %d)", monitor->daemon_pid);
        snprintf(awaited, sizeof(awaited), "hotlined%s, which %s", process,
                 is_stopped ? "is stopped" : "does not answer");
        tell_awaited(monitor, awaited);
        return true;
}
