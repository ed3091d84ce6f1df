#include "lib/control/protocol.h"

#include "lib/base/text.h"

static int make_server(sd_bus *bus)
{
        sd_id128_t id;

        int r = sd_id128_randomize(&id);
        if (r < 0)
                return r;

        r = sd_bus_set_server(bus, true, id);
        if (r < 0)
                return r;

        /* sd-bus checks no privilege. Our own policy decides, from the socket's credentials. */
        return sd_bus_set_trusted(bus, true);
}

int control_open_bus(int socket, enum control_role role, sd_event *event, sd_bus **out)
{
        _cleanup_close_ int owned = socket;
        _cleanup_(sd_bus_close_unrefp) sd_bus *bus = NULL;

        int r = sd_bus_new(&bus);
        if (r < 0)
                return r;

        r = sd_bus_set_fd(bus, owned, owned);
        if (r < 0)
                return r;
        owned = -1;

        if (role == CONTROL_SERVER) {
                r = make_server(bus);
                if (r < 0)
                        return r;
        }

        r = sd_bus_start(bus);
        if (r < 0)
                return r;

        if (event) {
                r = sd_bus_attach_event(bus, event, SD_EVENT_PRIORITY_NORMAL);
                if (r < 0)
                        return r;
        }

        *out = take_pointer(bus);
        return 0;
}

int control_watch_signal(sd_bus *bus, const char *name, sd_bus_message_handler_t handler,
                         void *context)
{
        return sd_bus_match_signal(bus, /* slot= */ NULL, /* sender= */ NULL, CONTROL_OBJECT,
                                   CONTROL_INTERFACE, name, handler, context);
}

int control_watch_disconnect(sd_bus *bus, sd_bus_message_handler_t handler, void *context)
{
        return sd_bus_match_signal(bus, /* slot= */ NULL, "org.freedesktop.DBus.Local",
                                   /* path= */ NULL, "org.freedesktop.DBus.Local", "Disconnected",
                                   handler, context);
}

int control_new_event_loop(sd_event_signal_handler_t on_signal, void *context, sd_event **out)
{
        static const int signals[] = { SIGTERM, SIGINT, SIGHUP };
        _cleanup_(sd_event_unrefp) sd_event *event = NULL;
        sigset_t blocked;

        sigemptyset(&blocked);
        sigaddset(&blocked, SIGCHLD);
        for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
                sigaddset(&blocked, signals[i]);
        sigprocmask(SIG_BLOCK, &blocked, NULL);

        int r = sd_event_new(&event);
        if (r < 0)
                return r;

        for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
                r = sd_event_add_signal(event, /* source= */ NULL, signals[i], on_signal, context);
                if (r < 0)
                        return r;
        }

        *out = take_pointer(event);
        return 0;
}

int control_error_to_bus(const struct error *err, int code, sd_bus_error *out)
{
        _cleanup_free_ char *message = text_printable(error_message(err, code));
        _cleanup_free_ char *remedy = text_printable(err->remedy);

        return sd_bus_error_set_errnof(out, code, "%s\n%s", message ?: "", remedy ?: "");
}

int control_error_from_bus(const sd_bus_error *bus_error, struct error *err)
{
        const char *text = bus_error->message ?: bus_error->name ?: "";
        const char *end = strchrnul(text, '\n');

        error_format(err, 0, "%.*s", (int)(end - text), text);
        error_format_remedy(err, "%s", *end ? end + 1 : "");
        return -(sd_bus_error_get_errno(bus_error) ?: EIO);
}

int control_reply_error(sd_bus_message *call, const struct error *err, int code)
{
        _cleanup_(sd_bus_error_free) sd_bus_error bus_error = SD_BUS_ERROR_NULL;

        control_error_to_bus(err, code, &bus_error);
        return sd_bus_reply_method_error(call, &bus_error);
}
