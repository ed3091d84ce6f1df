#include "daemon/manager/bus.h"

#include "config.h"
#include "daemon/journal.h"
#include "daemon/manager/policy.h"
#include "daemon/manager/recording.h"
#include "lib/base/text.h"

/* What a method returns when the recording has taken its call, to answer now or later. */
enum {
        CALL_HANDLED = 1
};

static int method_hello(sd_bus_message *call, void *context, _unused_ sd_bus_error *error)
{
        const struct connection *connection = context;
        const char *own_store = connection->manager->store.text;
        const char *version, *store;
        struct error err = { 0 };

        int r = sd_bus_message_read(call, "ss", &version, &store);
        if (r < 0)
                return r;

        if (!text_equal(version, HOTLINE_VERSION)) {
                error_format(&err, 0, "hotlined is version %s, and this hotline is %s",
                             HOTLINE_VERSION, version);
                return control_reply_error(
                        call, &err,
                        error_remedy(&err, -EPROTONOSUPPORT, "Restart hotlined after an upgrade."));
        }
        if (!text_equal(store, own_store)) {
                error_format(&err, 0, "hotlined keeps its sessions in %s, and not in %s", own_store,
                             store);
                return control_reply_error(
                        call, &err,
                        error_remedy(&err, -EXDEV, "Give both programs the same HOTLINE_DIR."));
        }
        return sd_bus_reply_method_return(call, "ss", HOTLINE_VERSION, own_store);
}

/* The client has checked that the store has no session of this name. This catches two clients that
 * ask for the same name at once. */
static int check_name_is_free(const struct manager *manager, const struct record_request *request,
                              struct error *err)
{
        vector_foreach(entry, &manager->recordings) {
                const struct recording *other = *entry;

                if (request->name && other->name && !other->has_finished &&
                    other->owner == request->owner && text_equal(other->name, request->name))
                        return error_set(err, -EEXIST, "a session named '%s' is being recorded",
                                         request->name);
        }
        return 0;
}

static int check_room(const struct connection *connection, struct error *err)
{
        const struct manager *manager = connection->manager;
        size_t count = 0;

        if (manager->is_stopping)
                return error_set(err, -ESHUTDOWN, "hotlined is shutting down");

        vector_foreach(recording, &manager->recordings)
                count += (*recording)->requester == connection->peer.uid &&
                         !recording_is_over(*recording);
        return policy_check_recordings(&manager->settings, &connection->peer, count, err);
}

static int check_and_start(struct connection *connection, sd_bus_message *call, struct error *err)
{
        const struct manager *manager = connection->manager;
        _cleanup_(record_request_free) struct record_request request = RECORD_REQUEST_DEFAULTS;

        int r = record_request_read(&request, call, err);
        if (r < 0)
                return r;

        r = policy_check_start(&manager->settings, &connection->peer, &request, err);
        if (r < 0)
                return r;

        r = check_room(connection, err);
        if (r < 0)
                return r;

        r = check_name_is_free(manager, &request, err);
        if (r < 0)
                return r;

        return recording_start(connection, call, &request, err);
}

static int method_start(sd_bus_message *call, void *context, sd_bus_error *error)
{
        struct connection *connection = context;
        const struct peer *peer = &connection->peer;
        struct error err = { 0 };

        int r = check_and_start(connection, call, &err);
        if (r < 0) {
                struct journal_entry entry = { .priority = LOG_NOTICE,
                                               .event = "refuse",
                                               .user = &peer->uid };
                journal_write(&entry, "user %u was refused: %s", peer->uid, error_message(&err, r));
                return control_error_to_bus(&err, r, error);
        }
        return CALL_HANDLED;
}

static int method_probe(sd_bus_message *call, void *context, sd_bus_error *error)
{
        struct error err = { 0 };

        int r = check_room(context, &err);
        if (r < 0)
                return control_error_to_bus(&err, r, error);

        r = recording_start(context, call, /* request= */ NULL, &err);
        if (r < 0)
                return control_error_to_bus(&err, r, error);

        return CALL_HANDLED;
}

/* Fails as a recording of the whole machine would. */
static int method_check_machine(sd_bus_message *call, void *context, sd_bus_error *error)
{
        const struct connection *connection = context;
        struct error err = { 0 };

        int r = policy_check_machine(&connection->manager->settings, &connection->peer, &err);
        if (r < 0)
                return control_error_to_bus(&err, r, error);

        return sd_bus_reply_method_return(call, "");
}

/* Reads an id. Someone else's recording looks like one that does not exist. */
static struct recording *read_recording(const struct connection *connection, sd_bus_message *call,
                                        sd_bus_error *error)
{
        uint32_t id = 0;
        sd_bus_message_read(call, "u", &id);

        vector_foreach(recording, &connection->manager->recordings)
                if (id && recording_session_id(*recording) == id &&
                    policy_may_control(&connection->peer, (*recording)->owner))
                        return *recording;

        sd_bus_error_set_errnof(error, ESRCH, "session %u is not being recorded", id);
        return NULL;
}

static int method_pause_or_resume(sd_bus_message *call, void *context, sd_bus_error *error)
{
        struct recording *recording = read_recording(context, call, error);
        if (!recording)
                return -ESRCH;

        int r = recording_forward_call(recording, call);
        if (r < 0)
                return r;

        return CALL_HANDLED;
}

static int method_stop_or_discard(sd_bus_message *call, void *context, sd_bus_error *error)
{
        const struct connection *connection = context;
        struct recording *recording = read_recording(connection, call, error);
        if (recording) {
                int r = recording_end(recording, call);
                if (r < 0)
                        return r;

                return CALL_HANDLED;
        }

        /* It may be a series that is waiting for its next recorder. */
        struct store_path path;
        uint32_t id = 0;
        sd_bus_message_rewind(call, /* complete= */ true);
        sd_bus_message_read(call, "u", &id);
        if (!always_on_end_waiting(connection->manager, &connection->peer, id, &path))
                return -ESRCH;

        sd_bus_error_free(error);
        return sd_bus_reply_method_return(call, "ss", path.text, "");
}

static int method_release(sd_bus_message *call, void *context, sd_bus_error *error)
{
        struct recording *recording = read_recording(context, call, error);
        if (!recording)
                return -ESRCH;

        const char *path, *problem;
        int r = sd_bus_message_read(call, "ss", &path, &problem);
        if (r < 0)
                return r;

        if (recording->client == context && recording->has_finished)
                recording_release(recording, path, problem);
        return sd_bus_reply_method_return(call, "");
}

static const sd_bus_vtable vtable[] = {
        SD_BUS_VTABLE_START(0),
        SD_BUS_METHOD("Hello", "ss", "ss", method_hello, 0),
        SD_BUS_METHOD("Probe", "", "suasas", method_probe, 0),
        SD_BUS_METHOD("CheckMachine", "", "", method_check_machine, 0),
        SD_BUS_METHOD("Start", "a{sv}", "u", method_start, 0),
        SD_BUS_METHOD("Pause", "u", "", method_pause_or_resume, 0),
        SD_BUS_METHOD("Resume", "u", "", method_pause_or_resume, 0),
        SD_BUS_METHOD("Stop", "u", "ss", method_stop_or_discard, 0),
        SD_BUS_METHOD("Discard", "u", "ss", method_stop_or_discard, 0),
        SD_BUS_METHOD("Release", "uss", "", method_release, 0),
        SD_BUS_SIGNAL("Progress", "uttt", 0),
        SD_BUS_SIGNAL("Waiting", "us", 0),
        SD_BUS_SIGNAL("Warning", "us", 0),
        SD_BUS_SIGNAL("Finished", "uss", 0),
        SD_BUS_VTABLE_END,
};

int bus_serve(struct connection *connection)
{
        return sd_bus_add_object_vtable(connection->bus, /* slot= */ NULL, CONTROL_OBJECT,
                                        CONTROL_INTERFACE, vtable, connection);
}
