#include "daemon/recorder/recorder_bus.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "daemon/recorder/capture/capture.h"
#include "daemon/recorder/recorder.h"
#include "daemon/recorder/track/cgroups.h"
#include "daemon/settings.h"
#include "daemon/spool/retention.h"
#include "lib/base/clock.h"
#include "lib/base/descriptor_limit.h"
#include "lib/base/log.h"
#include "lib/base/spawn.h"
#include "lib/base/text.h"

enum {
        HANG_UP_TIMEOUT_MS = 5000
};

struct service {
        const struct store_path *store;
        sd_event *event;
        sd_bus *bus;
        int channel_fd;        /* a second descriptor of the bus's socket */
        sd_bus_message *start; /* holds the request's strings and descriptors */
        struct record_request request;
        char *cgroup_path;
        struct recorder *recorder;
        uint64_t disk_limit; /* on all the sessions of the owner, or 0 */
        uint64_t next_disk_check_ns;
};

static void service_free(struct service *service)
{
        /* Our side is shut down first, so that the daemon need not wait for BPF to be taken down.
         * The socket is closed only after the daemon has hung up: if one of its calls failed to be
         * written, it would drop the bus without reading our Finished signal. */
        sd_bus_flush_close_unref(service->bus);
        shutdown(service->channel_fd, SHUT_WR);
        recorder_free(service->recorder);
        if (service->channel_fd >= 0)
                poll(&(struct pollfd){ .fd = service->channel_fd, .events = POLLRDHUP }, 1,
                     HANG_UP_TIMEOUT_MS);
        closep(&service->channel_fd);
        record_request_free(&service->request);
        free(service->cgroup_path);
        sd_bus_message_unref(service->start);
        sd_event_unref(service->event);
}

/* Limits the recording to what the owner's other sessions leave of their disk limit. Returns false
 * if they leave nothing. The recorder adds them up because the main process must not wait for a
 * folder that a user can fill. */
static bool update_disk_budget(struct service *service)
{
        uint64_t start_ns = now_ns();
        if (!service->disk_limit || start_ns < service->next_disk_check_ns)
                return true;

        uint64_t used = store_usage(service->store, service->request.owner,
                                    service->recorder ? recorder_session_id(service->recorder) : 0);
        service->request.most_bytes = used < service->disk_limit ? service->disk_limit - used : 1;

        /* However many files there are, adding them up takes at most a tenth of the time. */
        service->next_disk_check_ns = start_ns + NS_PER_S + 10 * (now_ns() - start_ns);
        return used < service->disk_limit;
}

static int check_disk(struct service *service, struct error *err)
{
        service->disk_limit = service->request.most_bytes;
        if (update_disk_budget(service))
                return 0;

        error_format(err, 0, "your sessions have reached the limit on disk, which is %s",
                     quantity_format_size(service->disk_limit).text);
        return error_remedy(err, -EDQUOT,
                            "Remove some with `hotline rm`, or have `disk` raised in %s.",
                            settings_path());
}

static void send_progress(void *context, const struct recorder_progress *progress)
{
        struct service *service = context;
        uint64_t queued = 0;

        update_disk_budget(service);

        if (sd_bus_get_n_queued_write(service->bus, &queued) >= 0 && queued == 0)
                sd_bus_emit_signal(service->bus, CONTROL_OBJECT, CONTROL_INTERFACE, "Progress",
                                   "uttt", recorder_session_id(service->recorder),
                                   progress->elapsed_ns, progress->samples, progress->lost);
}

static void send_plain_signal(const struct service *service, const char *name)
{
        int r = sd_bus_emit_signal(service->bus, CONTROL_OBJECT, CONTROL_INTERFACE, name, "");
        log_ignored(r, /* err= */ NULL, "sending %s to the daemon", name);
}

static void send_probes_removed(void *context)
{
        send_plain_signal(context, "ProbesRemoved");
}

static void send_ending(void *context)
{
        send_plain_signal(context, "Ending");
}

static void send_warning(void *context, const char *text)
{
        const struct service *service = context;

        int r = sd_bus_emit_signal(service->bus, CONTROL_OBJECT, CONTROL_INTERFACE, "Warning", "s",
                                   text);
        log_ignored(r, /* err= */ NULL, "sending a warning to the daemon");
}

static void send_finished(void *context, const char *path, const char *problem)
{
        const struct service *service = context;
        _cleanup_free_ char *printable = text_printable(problem);

        int r = sd_bus_emit_signal(service->bus, CONTROL_OBJECT, CONTROL_INTERFACE, "Finished",
                                   "uss", recorder_session_id(service->recorder), path,
                                   printable ?: "");
        log_ignored(r, /* err= */ NULL, "telling the daemon that the session has finished");
        sd_event_exit(service->event, 0);
}

/* For the BPF programs and their maps, the session, the workers and a few binaries; and on each CPU
 * for its ring and two events. A launched command has the client's libraries until it is let go. */
static int check_descriptors(const struct record_request *request, struct error *err)
{
        const size_t fixed = 58, per_cpu = 3, client_libraries = 24;
        size_t count = fixed + per_cpu * MAX(sysconf(_SC_NPROCESSORS_ONLN), 1) + SPARE_DESCRIPTORS;

        if (record_request_mode(request) == RECORD_LAUNCH)
                count += client_libraries;
        return descriptor_limit_check("the recording", count, err);
}

static int start_recording(struct service *service, struct error *err)
{
        int r = record_request_read(&service->request, service->start, err);
        if (r < 0)
                return r;

        r = check_descriptors(&service->request, err);
        if (r < 0)
                return r;

        r = check_disk(service, err);
        if (r < 0)
                return r;

        if (record_request_mode(&service->request) == RECORD_CGROUP && !service->request.series_id)
                service->request.cgroup_path = service->cgroup_path =
                        cgroup_find_folder(service->request.target_fds.items[0]);

        struct recorder_observer observer = { .progress = send_progress,
                                              .warning = send_warning,
                                              .probes_removed = send_probes_removed,
                                              .ending = send_ending,
                                              .finished = send_finished,
                                              .context = service };
        return recorder_start(service->event, service->store, &service->request, observer,
                              &service->recorder, err);
}

static int method_start(sd_bus_message *call, void *context, _unused_ sd_bus_error *error)
{
        struct service *service = context;
        struct error err = { 0 };
        if (service->start)
                return -EBUSY;

        service->start = sd_bus_message_ref(call);
        int r = start_recording(service, &err);
        if (r < 0) {
                sd_event_exit(service->event, 0);
                return control_reply_error(call, &err, r);
        }
        return sd_bus_reply_method_return(call, "u", recorder_session_id(service->recorder));
}

/* Appends a NULL to the plan's notes. */
static int reply_with_plan(sd_bus_message *call, struct plan *plan)
{
        const char *events[MOST_EVENTS + 1] = { 0 };
        for (size_t i = 0; i < plan->events.count; i++)
                events[i] = plan->events.items[i].name;
        if (vector_push(&plan->notes.lines, NULL) < 0)
                return -ENOMEM;

        _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        int r = sd_bus_message_new_method_return(call, &reply);
        if (r < 0)
                return r;

        r = sd_bus_message_append(reply, "su", unwind_method_name(plan->unwind), plan->frequency);
        if (r < 0)
                return r;

        r = sd_bus_message_append_strv(reply, (char **)events);
        if (r < 0)
                return r;

        r = sd_bus_message_append_strv(reply, (char **)plan->notes.lines.items);
        if (r < 0)
                return r;

        return sd_bus_send(NULL, reply, NULL);
}

/* Sets up all that a recording needs of the machine, without sampling, and replies with the plan
 * that results. */
static int method_probe(sd_bus_message *call, void *context, _unused_ sd_bus_error *error)
{
        struct service *service = context;
        struct record_request request = RECORD_REQUEST_DEFAULTS;
        _cleanup_(plan_free) struct plan plan = { 0 };
        _cleanup_(capture_freep) struct capture *capture = NULL;
        _cleanup_(worker_freep) struct worker *worker = NULL;
        struct error err = { 0 };

        sd_event_exit(service->event, 0);
        request.mode = "attach";
        int r = check_descriptors(&request, &err);
        if (r < 0)
                return control_reply_error(call, &err, r);

        r = plan_make(&plan, &request, &err);
        if (r < 0)
                return control_reply_error(call, &err, r);

        r = capture_open(&plan, &request, &capture, &err);
        if (r < 0)
                return control_reply_error(call, &err, r);

        r = worker_new(/* time_limit_ns= */ 0, &worker, &err);
        if (r < 0)
                return control_reply_error(call, &err, r);

        return reply_with_plan(call, &plan);
}

static void end(struct service *service, enum recording_end how)
{
        if (service->recorder)
                recorder_finish(service->recorder, how);
        else
                sd_event_exit(service->event, 0);
}

static int method_stop_or_discard(sd_bus_message *call, void *context, _unused_ sd_bus_error *error)
{
        bool is_stop = text_equal(sd_bus_message_get_member(call), "Stop");

        end(context, is_stop ? END_COMPLETE : END_DISCARDED);
        return sd_bus_reply_method_return(call, "");
}

static int method_pause_or_resume(sd_bus_message *call, void *context, _unused_ sd_bus_error *error)
{
        struct service *service = context;

        if (service->recorder)
                recorder_pause(service->recorder,
                               text_equal(sd_bus_message_get_member(call), "Pause"));
        return sd_bus_reply_method_return(call, "");
}

static const sd_bus_vtable vtable[] = {
        SD_BUS_VTABLE_START(0),
        SD_BUS_METHOD("Start", "a{sv}", "u", method_start, 0),
        SD_BUS_METHOD("Probe", "", "suasas", method_probe, 0),
        SD_BUS_METHOD("Pause", "", "", method_pause_or_resume, 0),
        SD_BUS_METHOD("Resume", "", "", method_pause_or_resume, 0),
        SD_BUS_METHOD("Stop", "", "", method_stop_or_discard, 0),
        SD_BUS_METHOD("Discard", "", "", method_stop_or_discard, 0),
        SD_BUS_VTABLE_END,
};

/* Nobody could stop the recording any more. */
static int on_daemon_gone(_unused_ sd_bus_message *message, void *context,
                          _unused_ sd_bus_error *error)
{
        end(context, END_INTERRUPTED);
        return 0;
}

static int on_signal(_unused_ sd_event_source *source, _unused_ const struct signalfd_siginfo *info,
                     void *context)
{
        end(context, END_COMPLETE);
        return 0;
}

static int serve(struct service *service)
{
        int r = control_new_event_loop(on_signal, service, &service->event);
        if (r < 0)
                return r;

        r = control_open_bus(SPAWN_CHANNEL_FD, CONTROL_SERVER, service->event, &service->bus);
        if (r < 0)
                return r;

        r = sd_bus_add_object_vtable(service->bus, /* slot= */ NULL, CONTROL_OBJECT,
                                     CONTROL_INTERFACE, vtable, service);
        if (r < 0)
                return r;

        r = control_watch_disconnect(service->bus, on_daemon_gone, service);
        if (r < 0)
                return r;

        return sd_event_loop(service->event);
}

int recorder_bus_run(const struct store_path *store, struct error *err)
{
        _cleanup_(service_free) struct service service = {
                .store = store,
                .channel_fd = fcntl(SPAWN_CHANNEL_FD, F_DUPFD_CLOEXEC, 0),
                .request = RECORD_REQUEST_DEFAULTS,
        };

        int r = serve(&service);
        if (r < 0)
                return error_system(err, r, "the recorder cannot talk to the daemon");
        return 0;
}
