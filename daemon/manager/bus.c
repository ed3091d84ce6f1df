#include "daemon/manager/bus.h"

#include "config.h"
#include "daemon/journal.h"
#include "daemon/manager/policy.h"
#include "daemon/manager/recording.h"
#include "lib/base/text.h"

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

/* The client has looked at the store. This settles a race between two. */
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

static int method_start(sd_bus_message *call, void *context, sd_bus_error *error)
{
        struct connection *connection = context;
        const struct peer *peer = &connection->peer;
        _cleanup_(record_request_free) struct record_request request = RECORD_REQUEST_DEFAULTS;
        struct error err = { 0 };

        int r = record_request_read(&request, call, &err);
        if (r == 0)
                r = policy_check_start(&connection->manager->settings, peer, &request, &err);
        if (r == 0)
                r = check_room(connection, &err);
        if (r == 0)
                r = check_name_is_free(connection->manager, &request, &err);
        if (r == 0)
                r = recording_start(connection, call, &request, &err);
        if (r == 0)
                return 1;

        journal_write(&(struct journal_entry){ LOG_NOTICE, "refuse", &peer->uid },
                      "user %u was refused: %s", peer->uid, error_message(&err, r));
        return control_error_to_bus(&err, r, error);
}

static int method_probe(sd_bus_message *call, void *context, sd_bus_error *error)
{
        struct error err = { 0 };

        int r = check_room(context, &err) ?: recording_start(context, call, NULL, &err);
        return r < 0 ? control_error_to_bus(&err, r, error) : 1;
}

/* Fails as a recording of the whole machine would. */
static int method_check_machine(sd_bus_message *call, void *context, sd_bus_error *error)
{
        const struct connection *connection = context;
        struct error err = { 0 };

        int r = policy_check_machine(&connection->manager->settings, &connection->peer, &err);
        return r < 0 ? control_error_to_bus(&err, r, error) : sd_bus_reply_method_return(call, "");
}

/* Reads an id. Someone else's recording looks like one that does not exist. */
static struct recording *read_recording(const struct connection *connection, sd_bus_message *call,
                                        sd_bus_error *error)
{
        uint32_t id = 0;
        sd_bus_message_read(call, "u", &id);

        vector_foreach(recording, &connection->manager->recordings)
                if (id && ((*recording)->id ?: (*recording)->resumed_id) == id &&
                    policy_may_control(&connection->peer, (*recording)->owner))
                        return *recording;

        sd_bus_error_set_errnof(error, ESRCH, "session %u is not being recorded", id);
        return NULL;
}

static int method_pause_or_resume(sd_bus_message *call, void *context, sd_bus_error *error)
{
        struct recording *recording = read_recording(context, call, error);
        int r = recording ? recording_pass_call(recording, call) : -ESRCH;
        return r < 0 ? r : 1;
}

static int method_stop_or_discard(sd_bus_message *call, void *context, sd_bus_error *error)
{
        const struct connection *connection = context;
        struct recording *recording = read_recording(connection, call, error);
        if (recording)
                return MIN(recording_end(recording, call), 0) ?: 1;

        struct store_path path;
        uint32_t id = 0;
        sd_bus_message_rewind(call, true);
        sd_bus_message_read(call, "u", &id);
        if (!always_on_end_waiting(connection->manager, &connection->peer, id, &path))
                return -ESRCH;

        sd_bus_error_free(error);
        return sd_bus_reply_method_return(call, "ss", path.text, "");
}

static int method_release(sd_bus_message *call, void *context, sd_bus_error *error)
{
        struct recording *recording = read_recording(context, call, error);
        const char *path, *problem;

        int r = recording ? sd_bus_message_read(call, "ss", &path, &problem) : -ESRCH;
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
        SD_BUS_SIGNAL("Finished", "uss", 0),
        SD_BUS_VTABLE_END,
};

int bus_serve(struct connection *connection)
{
        return sd_bus_add_object_vtable(connection->bus, NULL, CONTROL_OBJECT, CONTROL_INTERFACE,
                                        vtable, connection);
}
