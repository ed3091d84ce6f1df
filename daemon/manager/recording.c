#include "daemon/manager/recording.h"

#include <assert.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "daemon/journal.h"
#include "daemon/spool/series.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/process_state.h"
#include "lib/base/spawn.h"
#include "lib/base/text.h"

/* Without a limit, calls would pile up behind a recorder that hangs. */
enum {
        MOST_WAITING_CALLS = 64
};

enum {
        MOVE_TIMEOUT_US = 5 * 1000 * 1000
};

DEFINE_CLEANUP(struct recording *, recording_free)

void recording_free(struct recording *recording)
{
        vector_foreach(call, &recording->stop_calls)
                sd_bus_message_unref(*call);
        vector_free(&recording->stop_calls);
        vector_foreach(call, &recording->forwarded_calls)
                sd_bus_message_unref(*call);
        vector_free(&recording->forwarded_calls);
        sd_bus_message_unref(recording->first_call);
        sd_event_source_disable_unref(recording->process);
        sd_event_source_disable_unref(recording->move_timer);
        watchdog_stop(&recording->watchdog);
        sd_bus_close_unref(recording->bus);
        free(recording->name);
        free(recording->mode);
        free(recording->targets);
        free(recording->description);
        free(recording->path);
        free(recording->problem);
        free(recording);
}

/* Calls a method without arguments. `on_answer` may be NULL. */
static int call_recorder(struct recording *recording, const char *method,
                         sd_bus_message_handler_t on_answer)
{
        return sd_bus_call_method_async(recording->bus, /* slot= */ NULL, /* destination= */ NULL,
                                        CONTROL_OBJECT, CONTROL_INTERFACE, method, on_answer,
                                        recording, "");
}

static void expect_end(struct recording *recording)
{
        recording->watchdog.end_ns = MIN(recording->watchdog.end_ns, now_ns());
}

/* `method` is Stop or Discard. */
static void end_recorder(struct recording *recording, const char *method)
{
        if (!recording->bus || recording->has_finished)
                return;

        expect_end(recording);
        int r = call_recorder(recording, method, /* on_answer= */ NULL);
        log_ignored(r, /* err= */ NULL, "sending %s to a recorder", method);
}

static void settle(struct recording *recording);

/* The client that was to move the file may be stopped, and must not hold anyone up. */
static int on_move_timeout(_unused_ sd_event_source *timer, _unused_ uint64_t time_us,
                           void *context)
{
        struct recording *recording = context;

        recording->client_moves_file = false;
        settle(recording);
        return 0;
}

static void start_move_timer(struct recording *recording)
{
        int r = sd_event_add_time_relative(recording->manager->event, &recording->move_timer,
                                           CLOCK_MONOTONIC, MOVE_TIMEOUT_US, /* accuracy= */ 0,
                                           on_move_timeout, recording);
        log_ignored(r, /* err= */ NULL, "timing the move of session %u", recording->id);
}

/* Follows every change of state. Once the recording is over it answers the calls of Stop, and once
 * the recorder has gone too it frees the recording. */
static void settle(struct recording *recording)
{
        if (!recording_is_over(recording)) {
                if (recording->has_finished && !recording->move_timer)
                        start_move_timer(recording);
                return;
        }

        vector_foreach(call, &recording->stop_calls) {
                sd_bus_reply_method_return(*call, "ss", recording->path ?: "",
                                           recording->problem ?: "");
                sd_bus_message_unref(*call);
        }
        recording->stop_calls.count = 0;

        if (!recording->bus && !recording->process)
                manager_remove_recording(recording->manager, recording);
}

static struct journal_entry journal_entry_of(const struct recording *recording, int priority,
                                             const char *event)
{
        return (struct journal_entry){
                .priority = priority,
                .event = event,
                .user = &recording->requester,
                .session = recording->id,
                .mode = recording->mode,
                .targets = recording->targets,
        };
}

static void journal_finish(const struct recording *recording, const char *path, const char *problem)
{
        struct journal_entry entry =
                journal_entry_of(recording, problem[0] ? LOG_WARNING : LOG_INFO, "finish");

        if (problem[0])
                journal_write(&entry, "session %u ended early: %s", recording->id, problem);
        else if (!path[0])
                journal_write(&entry, "session %u was discarded", recording->id);
        else if (recording->is_series)
                journal_write(&entry, "session %u is stopped", recording->id);
        else
                journal_write(&entry, "session %u is complete", recording->id);
}

static void finish(struct recording *recording, const char *path, const char *problem)
{
        recording->has_finished = true;
        expect_end(recording);
        recording->path = strdup(path);
        recording->problem = strdup(problem);

        if (!recording->id)
                return;

        journal_finish(recording, path, problem);
        if (!recording->client)
                return;

        int r = sd_bus_emit_signal(recording->client->bus, CONTROL_OBJECT, CONTROL_INTERFACE,
                                   "Finished", "uss", recording->id, path, problem);
        log_ignored(r, /* err= */ NULL, "telling the client that session %u has finished",
                    recording->id);
}

void recording_after_recovery(struct recording *recording)
{
        if (!recording->awaits_recovery)
                return;

        const struct store_path *store = &recording->manager->store;
        struct store_path path = store_file(store, STORE_FINISHED, recording->owner, recording->id);
        struct stat status;
        if (recording->is_series)
                path = store_series(store, STORE_FINISHED, recording->owner, recording->id);
        else if (lstat(path.text, &status) < 0)
                path = store_file(store, STORE_LIVE, recording->owner, recording->id);

        recording->awaits_recovery = false;
        finish(recording, path.text,
               recording->watchdog.has_killed ? "the recorder did not answer, and was killed"
                                              : "the recorder died");
        settle(recording);
}

/* The recorder has exited and all that it sent has been read. */
static void on_recorder_gone(struct recording *recording)
{
        assert(!recording->bus);

        recording->awaits_recovery = !recording->has_finished;
        if (!recording->awaits_recovery)
                settle(recording);
        else if (!maintenance_request(&recording->manager->recovery))
                recording_after_recovery(recording);
}

static int on_recorder_exit(_unused_ sd_event_source *source, _unused_ const siginfo_t *info,
                            void *context)
{
        struct recording *recording = context;

        recording->process = sd_event_source_unref(recording->process);
        recording->watchdog.pid = 0;
        if (!recording->bus)
                on_recorder_gone(recording);
        return 0;
}

static int on_recorder_hangup(_unused_ sd_bus_message *message, void *context,
                              _unused_ sd_bus_error *error)
{
        struct recording *recording = context;

        recording->bus = sd_bus_close_unref(recording->bus);
        if (!recording->process)
                on_recorder_gone(recording);
        return 0;
}

/* A client that is not reading misses the signals that would pile up. */
static bool is_reading(sd_bus *client)
{
        uint64_t queued = 0;

        return sd_bus_get_n_queued_write(client, &queued) >= 0 && queued == 0;
}

static void tell_client(const struct recording *recording, sd_bus *client, const char *signal,
                        const char *text)
{
        if (!is_reading(client))
                return;

        int r = sd_bus_emit_signal(client, CONTROL_OBJECT, CONTROL_INTERFACE, signal, "us",
                                   recording_session_id(recording), text);
        log_ignored(r, /* err= */ NULL, "sending %s to a client", signal);
}

/* A debugger can keep a dead recorder from us for any length of time. Its session need not wait for
 * that. sd-event looks only once whether it can reap a child, so it is made to look again. */
static void look_past_debugger(struct recording *recording)
{
        sd_event_source_set_enabled(recording->process, SD_EVENT_OFF);
        sd_event_source_set_enabled(recording->process, SD_EVENT_ONESHOT);
        if (!recording->has_finished && !recording->awaits_recovery)
                on_recorder_gone(recording);
}

static void on_silence(void *context, const char *awaited)
{
        struct recording *recording = context;

        if (recording->process && !recording->bus &&
            process_state_read(recording->watchdog.pid).activity == PROCESS_UNKNOWN)
                look_past_debugger(recording);

        if (recording->has_finished)
                awaited = "the command that moves the session to its file";
        else if (recording->client)
                tell_client(recording, recording->client->bus, "Waiting", awaited);

        vector_foreach(call, &recording->stop_calls)
                tell_client(recording, sd_bus_message_get_bus(*call), "Waiting", awaited);
        vector_foreach(call, &recording->forwarded_calls)
                tell_client(recording, sd_bus_message_get_bus(*call), "Waiting", awaited);
}

/* Sees every signal of the recorder, and handles those that are for the watchdog. */
static int on_any_signal(sd_bus_message *signal, void *context, _unused_ sd_bus_error *error)
{
        struct recording *recording = context;
        const char *name = sd_bus_message_get_member(signal);

        watchdog_reset(&recording->watchdog);
        if (text_equal(name, "Ending"))
                expect_end(recording);
        if (text_equal(name, "ProbesRemoved"))
                recording->watchdog.has_probes = false;
        return 0;
}

static int on_warning(sd_bus_message *signal, void *context, _unused_ sd_bus_error *error)
{
        const struct recording *recording = context;
        const char *text;

        if (sd_bus_message_read(signal, "s", &text) <= 0)
                return 0;

        struct journal_entry entry = journal_entry_of(recording, LOG_NOTICE, "warn");
        journal_write(&entry, "session %u: %s", recording->id, text);
        if (recording->client)
                tell_client(recording, recording->client->bus, "Warning", text);
        return 0;
}

static int on_progress(sd_bus_message *signal, void *context, _unused_ sd_bus_error *error)
{
        const struct recording *recording = context;
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *copy = NULL;

        if (!recording->client || !is_reading(recording->client->bus))
                return 0;
        if (sd_bus_message_new_signal(recording->client->bus, &copy, CONTROL_OBJECT,
                                      CONTROL_INTERFACE, "Progress") >= 0 &&
            sd_bus_message_copy(copy, signal, /* all= */ true) >= 0)
                sd_bus_send(NULL, copy, NULL);
        return 0;
}

static int on_finished(sd_bus_message *signal, void *context, _unused_ sd_bus_error *error)
{
        const char *path, *problem;

        if (sd_bus_message_read(signal, "uss", NULL, &path, &problem) > 0) {
                finish(context, path, problem);
                settle(context);
        }
        return 0;
}

static int reply_with_copy(sd_bus_message *call, sd_bus_message *answer)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;

        int r = sd_bus_message_new_method_return(call, &reply);
        if (r < 0)
                return r;

        r = sd_bus_message_rewind(answer, /* complete= */ true);
        if (r < 0)
                return r;

        r = sd_bus_message_copy(reply, answer, /* all= */ true);
        if (r < 0)
                return r;

        return sd_bus_send(NULL, reply, NULL);
}

/* Gives a client's call the answer that the recorder gave to ours. */
static void forward_answer(sd_bus_message *call, sd_bus_message *answer)
{
        int r;

        if (sd_bus_message_is_method_error(answer, SD_BUS_ERROR_NO_REPLY))
                r = sd_bus_reply_method_errnof(call, ECONNRESET, "the recorder has ended");
        else if (sd_bus_message_is_method_error(answer, /* name= */ NULL))
                r = sd_bus_reply_method_error(call, sd_bus_message_get_error(answer));
        else
                r = reply_with_copy(call, answer);
        log_ignored(r, /* err= */ NULL, "answering a call of %s", sd_bus_message_get_member(call));
}

/* The recorder has begun just now, so these times are a little after its own. */
static void set_deadlines(struct recording *recording)
{
        struct watchdog *watchdog = &recording->watchdog;
        uint64_t time_ns = now_ns(), longest_ns = WATCHDOG_NEVER - time_ns;

        if (recording->duration_ns)
                watchdog->end_ns =
                        MIN(watchdog->end_ns, time_ns + MIN(recording->duration_ns, longest_ns));
        if (recording->count_for_ns)
                watchdog->probes_end_ns = time_ns + MIN(recording->count_for_ns, longest_ns);
}

static int on_first_answer(sd_bus_message *answer, void *context, _unused_ sd_bus_error *error)
{
        struct recording *recording = context;

        recording->watchdog.is_starting = false;
        recording->watchdog.call_ns = WATCHDOG_NEVER;
        watchdog_reset(&recording->watchdog);

        if (sd_bus_message_has_signature(answer, "u")) {
                sd_bus_message_read(answer, "u", &recording->id);
                set_deadlines(recording);

                struct journal_entry entry = journal_entry_of(recording, LOG_INFO, "start");
                journal_write(&entry, "user %u records %s as session %u", recording->requester,
                              recording->description, recording->id);
        } else if (!sd_bus_message_is_method_error(answer, SD_BUS_ERROR_NO_REPLY)) {
                /* A refusal, or the answer to Probe: there is no session to recover. */
                finish(recording, /* path= */ "", /* problem= */ "");
        }

        if (recording->first_call) {
                forward_answer(recording->first_call, answer);
        } else if (!recording->id) {
                struct journal_entry entry = { .priority = LOG_WARNING,
                                               .event = "refuse",
                                               .user = &recording->requester,
                                               .session = recording->resumed_id };
                journal_write(&entry, "an always-on recording cannot start: %s",
                              sd_bus_message_get_error(answer)->message);
        }
        recording->first_call = sd_bus_message_unref(recording->first_call);
        return 0;
}

static int watch_recorder(struct recording *recording)
{
        static const struct {
                const char *name; /* NULL for all */
                sd_bus_message_handler_t handler;
        } signals[] = {
                { .name = NULL, .handler = on_any_signal },
                { .name = "Progress", .handler = on_progress },
                { .name = "Warning", .handler = on_warning },
                { .name = "Finished", .handler = on_finished },
        };

        for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
                int r = control_watch_signal(recording->bus, signals[i].name, signals[i].handler,
                                             recording);
                if (r < 0)
                        return r;
        }

        int r = control_watch_disconnect(recording->bus, on_recorder_hangup, recording);
        if (r < 0)
                return r;

        return watchdog_start(&recording->watchdog, recording->manager->event);
}

static int start_recorder(struct recording *recording, struct error *err)
{
        sd_event *event = recording->manager->event;
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();
        _cleanup_close_ int ours = ends[0];
        _cleanup_close_ int theirs = ends[1];

        /* This very build, even if its file has been replaced since. */
        const char *const argv[] = { "hotlined", "--recorder", NULL };
        pid_t pid = spawn("/proc/self/exe", argv, theirs, /* flags= */ 0, err);
        if (pid < 0)
                return pid;

        int r = sd_event_add_child(event, &recording->process, pid, WEXITED, on_recorder_exit,
                                   recording);
        if (r < 0)
                return r;

        r = control_open_bus(take_fd(ours), CONTROL_CLIENT, event, &recording->bus);
        if (r < 0)
                return r;

        r = sd_bus_set_method_call_timeout(recording->bus, CONTROL_NO_TIMEOUT);
        if (r < 0)
                return r;

        recording->watchdog.pid = pid;
        return watch_recorder(recording);
}

/* PIDs, or the path of a cgroup. Returns a string to free, or NULL. */
static char *list_targets(const struct record_request *request)
{
        char text[PATH_MAX] = "", link[32];
        size_t used = 0;

        if (request->cgroup_path)
                return text_printable(request->cgroup_path);

        vector_foreach(fd, &request->target_fds) {
                snprintf(link, sizeof(link), "/proc/self/fd/%d", *fd);
                if (record_request_mode(request) == RECORD_CGROUP)
                        return readlink(link, text, sizeof(text) - 1) > 0 ? text_printable(text)
                                                                          : NULL;
                if (used < sizeof(text))
                        used += snprintf(text + used, sizeof(text) - used, "%s%d", used ? " " : "",
                                         MAX(process_fd_pid(*fd), 0));
        }
        return strdup(used ? text : "all");
}

static int take_request(struct recording *recording, const struct record_request *request)
{
        const size_t longest_description = 256;

        recording->owner = request->owner;
        recording->ends_with_client = request->ends_with_client;
        recording->is_temporary = request->is_temporary;
        recording->is_series = request->keep_s > 0;
        recording->is_configured = request->is_configured;
        recording->resumed_id = request->series_id;
        recording->client_moves_file = request->client_moves_file;
        recording->duration_ns = request->duration_ns;
        recording->count_for_ns = request->count_for_ns;
        recording->watchdog.has_probes =
                record_request_counts(request) && !request->counts_by_patch;
        recording->name = request->name ? strdup(request->name) : NULL;
        recording->mode = strdup(request->mode);
        recording->targets = list_targets(request);
        recording->description = strndup(request->target, longest_description);
        if ((request->name && !recording->name) || !recording->mode || !recording->targets ||
            !recording->description)
                return -ENOMEM;
        return 0;
}

/* Starts the recorder, and sends it Start with `request`, or Probe if that is NULL. */
static int launch(struct recording *recording, const struct record_request *request,
                  struct error *err)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *message = NULL;

        int r = start_recorder(recording, err);
        if (r < 0)
                return r;

        r = sd_bus_message_new_method_call(recording->bus, &message, /* destination= */ NULL,
                                           CONTROL_OBJECT, CONTROL_INTERFACE,
                                           request ? "Start" : "Probe");
        if (r < 0)
                return r;

        if (request) {
                r = record_request_append(request, message);
                if (r < 0)
                        return r;
        }

        r = sd_bus_call_async(recording->bus, /* slot= */ NULL, message, on_first_answer, recording,
                              CONTROL_NO_TIMEOUT);
        if (r < 0)
                return r;

        return manager_add_recording(recording->manager, recording);
}

static int start(struct recording initial, const struct record_request *request, struct error *err)
{
        _cleanup_(recording_freep) struct recording *recording = malloc(sizeof(*recording));
        if (!recording)
                return error_no_memory(err);
        *recording = initial;
        recording->watchdog = (struct watchdog){
                .end_ns = WATCHDOG_NEVER,
                .call_ns = now_ns(),
                .probes_end_ns = WATCHDOG_NEVER,
                .is_starting = true,
                .on_silence = on_silence,
                .context = recording,
        };
        sd_bus_message_ref(recording->first_call);

        if (request && take_request(recording, request) < 0)
                return error_no_memory(err);

        int r = launch(recording, request, err);
        if (r < 0) {
                /* sd-event then kills and reaps the recorder as its source is freed. */
                if (recording->process)
                        sd_event_source_set_child_process_own(recording->process, true);
                return error_system(err, r, "cannot start a recorder");
        }

        recording = NULL;
        return 0;
}

int recording_start(struct connection *client, sd_bus_message *call,
                    const struct record_request *request, struct error *err)
{
        return start((struct recording){ .manager = client->manager,
                                         .client = client,
                                         .requester = client->peer.uid,
                                         .owner = client->peer.uid,
                                         .first_call = call },
                     request, err);
}

int recording_resume(struct manager *manager, const struct record_request *request,
                     struct error *err)
{
        return start((struct recording){ .manager = manager, .requester = request->requester },
                     request, err);
}

static int on_forwarded_answer(sd_bus_message *answer, void *context, _unused_ sd_bus_error *error)
{
        struct recording *recording = context;
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *call = recording->forwarded_calls.items[0];

        /* The recorder answers in order, and a bus that closes fails the rest alike. */
        vector_remove_value(&recording->forwarded_calls, call);
        forward_answer(call, answer);
        if (recording->forwarded_calls.count == 0)
                recording->watchdog.call_ns = WATCHDOG_NEVER;
        return 0;
}

static int refuse_as_busy(const struct recording *recording, sd_bus_message *call)
{
        return sd_bus_reply_method_errnof(
                call, EBUSY, "too many clients are waiting for session %u", recording->id);
}

int recording_forward_call(struct recording *recording, sd_bus_message *call)
{
        if (recording->has_finished || !recording->bus)
                return sd_bus_reply_method_errnof(call, ESRCH, "session %u has just ended",
                                                  recording->id);
        if (recording->forwarded_calls.count == MOST_WAITING_CALLS)
                return refuse_as_busy(recording, call);

        if (vector_reserve(&recording->forwarded_calls, 1) < 0)
                return -ENOMEM;

        const char *method = sd_bus_message_get_member(call);
        int r = call_recorder(recording, method, on_forwarded_answer);
        if (r < 0)
                return r;

        recording->watchdog.call_ns = MIN(recording->watchdog.call_ns, now_ns());
        if (recording->is_series)
                series_set_paused(&recording->manager->store, recording->owner,
                                  recording_session_id(recording), text_equal(method, "Pause"));
        return vector_push(&recording->forwarded_calls, sd_bus_message_ref(call));
}

int recording_end(struct recording *recording, sd_bus_message *call)
{
        if (recording->stop_calls.count == MOST_WAITING_CALLS)
                return refuse_as_busy(recording, call);
        if (vector_push(&recording->stop_calls, call) < 0)
                return -ENOMEM;
        sd_bus_message_ref(call);

        /* The client that moves the file cannot wait for itself. */
        if (recording->client && recording->client->bus == sd_bus_message_get_bus(call))
                recording->client_moves_file = false;

        if (recording->is_series)
                always_on_end(recording->manager, recording->owner, recording_session_id(recording),
                              recording->is_configured);

        end_recorder(recording, sd_bus_message_get_member(call));
        settle(recording);
        return 0;
}

void recording_release(struct recording *recording, const char *path, const char *problem)
{
        assert(recording->has_finished);

        if (problem[0]) {
                free(recording->problem);
                recording->problem = strdup(problem);
        }
        free(recording->path);
        recording->path = strdup(path);
        recording->client_moves_file = false;
        settle(recording);
}

void recording_lose_client(struct recording *recording)
{
        recording->client = NULL;

        /* A client that went before it had an id has no use for the session. */
        if (recording->first_call)
                end_recorder(recording, "Discard");
        else if (recording->ends_with_client)
                end_recorder(recording, recording->is_temporary ? "Discard" : "Stop");
        settle(recording);
}

void recording_shut_down(struct recording *recording)
{
        recording->client_moves_file = false;
        end_recorder(recording, "Stop");
        settle(recording);
}
