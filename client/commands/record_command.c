#include <poll.h>
#include <sys/wait.h>

#include "client/cli/recording_options.h"
#include "client/cli/surprises.h"
#include "client/commands/commands.h"
#include "client/control/daemon_link.h"
#include "client/control/daemon_monitor.h"
#include "client/control/launch.h"
#include "client/output/text/progress.h"
#include "client/output/text/views/recap.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

/* A recording that this process waits for. */
struct foreground {
        struct recording_options options;
        struct launch launch;
        struct progress progress;
        sd_event *event;
        sd_bus *bus;
        enum daemon_kind daemon_kind;
        struct daemon_monitor monitor;
        sd_bus_message *finished; /* the signal, once it has come */
        uint32_t id;

        bool has_finished;
        int failure;
        struct error *err;
        int last_signal;
        int exit_code;
};

static void foreground_free(struct foreground *foreground)
{
        daemon_monitor_stop(&foreground->monitor);
        sd_bus_message_unref(foreground->finished);
        sd_bus_flush_close_unref(foreground->bus);
        sd_event_unref(foreground->event);
        launch_close(&foreground->launch);
        recording_options_free(&foreground->options);
}

static void leave_when_done(struct foreground *foreground)
{
        if (foreground->has_finished && !foreground->launch.pid)
                sd_event_exit(foreground->event, 0);
}

static int on_progress(sd_bus_message *signal, void *context, _unused_ sd_bus_error *error)
{
        struct foreground *foreground = context;
        uint64_t elapsed_ns, samples, lost;

        if (!foreground->has_finished &&
            sd_bus_message_read(signal, "uttt", /* id= */ NULL, &elapsed_ns, &samples, &lost) > 0)
                progress_show(&foreground->progress, elapsed_ns, samples, lost);
        return 0;
}

static int conclude(struct foreground *foreground, const char *path, const char *problem,
                    struct error *err)
{
        const struct output_file *output = &foreground->options.output;
        struct error recap_error = { 0 };

        /* The recap reads the store's copy before it is moved, since the output may be a pipe. */
        int recap = path[0] ? recap_write(path, output->name, &recap_error) : 0;

        if (path[0] && output->stream) {
                int r = recording_options_deliver(&foreground->options, foreground->bus,
                                                  foreground->id, path, err);
                if (r < 0)
                        return r;
        }
        if (problem[0])
                return error_set(err, -EIO, "the recording ended early: %s", problem);

        *err = recap_error;
        return recap;
}

static int on_time_to_conclude(_unused_ sd_event_source *source, void *context)
{
        struct foreground *foreground = context;
        const char *path, *problem;

        int r = sd_bus_message_rewind(foreground->finished, /* complete= */ true);
        if (r >= 0)
                r = sd_bus_message_read(foreground->finished, "uss", /* id= */ NULL, &path,
                                        &problem);

        progress_clear(&foreground->progress);
        foreground->has_finished = true;
        foreground->failure = r < 0 ? r : conclude(foreground, path, problem, foreground->err);
        leave_when_done(foreground);
        return 0;
}

/* Concluding may call the daemon, which a handler of the bus cannot do. */
static int on_finished(sd_bus_message *signal, void *context, _unused_ sd_bus_error *error)
{
        struct foreground *foreground = context;
        if (foreground->finished || foreground->has_finished)
                return 0;

        foreground->finished = sd_bus_message_ref(signal);
        return sd_event_add_defer(foreground->event, /* source= */ NULL, on_time_to_conclude,
                                  foreground);
}

/* Stops waiting for the session, which the daemon finishes without us. */
static void give_up(struct foreground *foreground)
{
        struct error *err = foreground->err;

        progress_clear(&foreground->progress);
        error_format(err, 0, "interrupted while waiting for %s", foreground->monitor.awaited);
        foreground->failure =
                error_remedy(err, -EINTR, "The session stays in the store: `hotline report -s %u`.",
                             foreground->id);
        foreground->has_finished = true;
        leave_when_done(foreground);
}

static int on_time_to_check(sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct foreground *foreground = context;
        if (foreground->finished || foreground->has_finished)
                return 0;

        if (daemon_monitor_check(&foreground->monitor) && foreground->last_signal)
                give_up(foreground);

        sd_event_source_set_time_relative(timer,
                                          DAEMON_MONITOR_INTERVAL_MS * NS_PER_MS / NS_PER_US);
        return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static int start_monitor(struct foreground *foreground)
{
        _cleanup_(sd_event_source_unrefp) sd_event_source *timer = NULL;

        foreground->monitor.progress = &foreground->progress;
        int r = daemon_monitor_start(&foreground->monitor, foreground->bus);
        if (r < 0)
                return r;

        r = sd_event_add_time_relative(foreground->event, &timer, CLOCK_MONOTONIC, /* usec= */ 0,
                                       /* accuracy= */ 0, on_time_to_check, foreground);
        if (r < 0)
                return r;

        /* The bus is read first, or a silence of our own, as after Ctrl-Z, would seem the daemon's.
         */
        r = sd_event_source_set_priority(timer, SD_EVENT_PRIORITY_IDLE);
        if (r < 0)
                return r;

        return sd_event_source_set_floating(timer, true);
}

static int on_daemon_gone(_unused_ sd_bus_message *message, void *context,
                          _unused_ sd_bus_error *error)
{
        struct foreground *foreground = context;

        if (foreground->finished)
                return 0;

        if (!foreground->has_finished) {
                progress_clear(&foreground->progress);
                error_format(foreground->err, 0, "hotlined went away during the recording");
                foreground->failure = error_remedy(foreground->err, -ECONNRESET,
                                                   "What it had is kept: `hotline report -s %u`.",
                                                   foreground->id);
        }
        foreground->has_finished = true;
        leave_when_done(foreground);
        return 0;
}

static int fail_as_a_shell_would(int failure, const struct error *err)
{
        error_print(err, failure);
        return launch_exit_code(failure);
}

static int on_command_exit(sd_event_source *source, const siginfo_t *info, void *context);

static int watch_command(struct foreground *foreground)
{
        return sd_event_add_child(foreground->event, /* source= */ NULL, foreground->launch.pid,
                                  WEXITED, on_command_exit, foreground);
}

/* A run may have paused or resumed the recording, and each has to begin as the first did. */
static void begin_next_run(struct foreground *foreground)
{
        const char *method = foreground->options.request.starts_paused ? "Pause" : "Resume";
        struct error err = { 0 };

        int r = daemon_call(foreground->bus, method, /* reply= */ NULL, &err, "u", foreground->id);
        if (r == -ESRCH)
                return; /* it has been stopped, and Finished is on its way */
        if (r < 0) {
                error_print(&err, r);
                foreground->exit_code = EXIT_FAILURE;
                return;
        }

        r = launch_release(&foreground->launch, foreground->id, &err);
        if (r < 0) {
                foreground->exit_code = fail_as_a_shell_would(r, &err);
                return;
        }

        r = watch_command(foreground);
        if (r < 0)
                sd_event_exit(foreground->event, r);
}

static int on_command_exit(_unused_ sd_event_source *source, const siginfo_t *info, void *context)
{
        struct foreground *foreground = context;
        struct launch *launch = &foreground->launch;

        launch->pid = 0;
        foreground->exit_code =
                info->si_code == CLD_EXITED ? info->si_status : 128 + info->si_status;
        if (foreground->exit_code == 0 && launch->begun < launch->runs.count &&
            !foreground->last_signal && !foreground->finished && !foreground->has_finished)
                begin_next_run(foreground);

        /* The recording ends with the last of its processes, and those that are held are among
         * them. */
        if (!launch->pid)
                launch_close(launch);
        leave_when_done(foreground);
        return 0;
}

/* A terminal signals the command too. A signal that was sent to us alone is meant for the whole
 * job, and is passed on, unless the command is seen to end of it anyway. */
static void pass_signal_on(const struct foreground *foreground, const struct signalfd_siginfo *info)
{
        const int grace_ms = 200;

        if (!foreground->launch.pid || info->ssi_code == SI_KERNEL)
                return;

        size_t run = foreground->launch.begun - 1;
        struct pollfd command_exit = { .fd = foreground->options.targets.fds.items[run],
                                       .events = POLLIN };
        if (poll(&command_exit, 1, grace_ms) == 0)
                kill(foreground->launch.pid, (int)info->ssi_signo);
}

static int on_signal(_unused_ sd_event_source *source, const struct signalfd_siginfo *info,
                     void *context)
{
        struct foreground *foreground = context;

        /* A command that outlasts a second signal is left to itself. */
        if (foreground->has_finished && foreground->last_signal) {
                foreground->exit_code = 128 + (int)info->ssi_signo;
                return sd_event_exit(foreground->event, 0);
        }

        /* So is a recorder, once the user has been told that it keeps us waiting. */
        if (foreground->last_signal && foreground->monitor.awaited[0] && !foreground->finished) {
                give_up(foreground);
        } else if (!foreground->has_finished) {
                int r = sd_bus_call_method_async(foreground->bus, /* slot= */ NULL,
                                                 /* destination= */ NULL, CONTROL_OBJECT,
                                                 CONTROL_INTERFACE, "Stop", /* callback= */ NULL,
                                                 /* userdata= */ NULL, "u", foreground->id);
                log_ignored(r, NULL, "asking to stop session %u", foreground->id);
        }
        foreground->last_signal = (int)info->ssi_signo;
        pass_signal_on(foreground, info);
        return 0;
}

static int watch_daemon(struct foreground *foreground)
{
        int r = control_watch_signal(foreground->bus, "Progress", on_progress, foreground);
        if (r < 0)
                return r;

        r = control_watch_signal(foreground->bus, "Finished", on_finished, foreground);
        if (r < 0)
                return r;

        return control_watch_disconnect(foreground->bus, on_daemon_gone, foreground);
}

static int connect_and_start(struct foreground *foreground, struct error *err)
{
        int r = control_new_event_loop(on_signal, foreground, &foreground->event);
        if (r < 0)
                return error_system(err, r, "cannot make an event loop");

        r = daemon_connect(foreground->event, &foreground->bus, &foreground->daemon_kind, err);
        if (r < 0)
                return r;

        r = watch_daemon(foreground);
        if (r < 0)
                return error_system(err, r, "cannot talk to hotlined");

        foreground->options.request.ends_with_client = true;
        return recording_options_start(&foreground->options, foreground->bus, &foreground->id, err);
}

static void announce(const struct foreground *foreground)
{
        const struct record_request *request = &foreground->options.request;
        const struct terminal terminal = { .file = stderr };
        char runs[48] = "";

        if (foreground->launch.runs.count > 1)
                snprintf(runs, sizeof(runs), " (%zu runs)", foreground->launch.runs.count);
        terminal_line(&terminal, STYLE_PLAIN, "hotline: recording %s%s as session %u%s",
                      request->target, runs, foreground->id,
                      foreground->launch.argv ? "" : "; Ctrl-C stops it");
}

static void discard(const struct foreground *foreground)
{
        struct error ignored = { 0 };

        int r = daemon_call(foreground->bus, "Discard", /* reply= */ NULL, &ignored, "u",
                            foreground->id);
        log_ignored(r, &ignored, "discarding session %u", foreground->id);
}

static int run_event_loop(struct foreground *foreground)
{
        int r = start_monitor(foreground);
        if (r < 0)
                return r;

        if (foreground->launch.pid) {
                r = watch_command(foreground);
                if (r < 0)
                        return r;
        }
        return sd_event_loop(foreground->event);
}

/* Returns the exit code, or a negative errno. */
static int wait_until_done(struct foreground *foreground, struct error *err)
{
        int r = run_event_loop(foreground);
        if (r < 0)
                return error_system(err, r, "cannot follow the recording");
        if (foreground->exit_code == 0)
                return foreground->failure;

        /* The command's exit code wins over a failure of the recording. */
        if (foreground->failure < 0)
                error_print(err, foreground->failure);
        return foreground->exit_code;
}

static const struct option_spec launch_options[] = {
        { .name = "user",
          .kind = VALUE_TEXT,
          .value_name = "NAME",
          .help = "for root: run the command as this user" },
        { .name = "repeat",
          .kind = VALUE_NUMBER,
          .help = "run the command this many times, for `hotline diff`" },
        { 0 },
};

static int read_launch(struct launch *launch, const struct arguments *arguments,
                       const struct record_request *request, uint64_t *runs, struct error *err)
{
        const char *user = arguments_get(arguments, "user");

        for (const struct option_spec *spec = launch_options; spec->name; spec++)
                if (arguments->operand_count == 0 && arguments_get(arguments, spec->name))
                        return error_set(err, -EUSAGE, "--%s needs a command to run", spec->name);

        int r = arguments_get_number(arguments, "repeat", 1, MOST_RUNS, runs, err);
        if (r < 0)
                return r;

        if (*runs > 1 &&
            (arguments_get(arguments, "duration") || arguments_get(arguments, "delay") ||
             arguments_get(arguments, "count-for") || arguments_get(arguments, "max-slowdown"))) {
                error_format(err, 0,
                             "-d, --delay, --count-for and --max-slowdown would not treat all runs "
                             "alike");
                return error_remedy(
                        err, -EUSAGE,
                        "With --repeat, use --paused, and let the command call `hotline "
                        "resume` and `hotline pause`.");
        }

        if (*runs > 1 && (request->samples_pages || request->heap_every)) {
                error_format(err, 0, "a memory profile is of one run, so it cannot have --repeat");
                return error_remedy(err, -EUSAGE,
                                    "A busy machine does not change it, and one run a side will do "
                                    "for `hotline diff`.");
        }

        launch->argv = arguments->operand_count > 0 ? arguments->operands : NULL;
        return user ? account_find(user, &launch->user, err) : 0;
}

static int add_runs_as_targets(const struct launch *launch, struct targets *targets,
                               struct error *err)
{
        const char *name = text_basename(launch->argv[0]);

        vector_foreach(run, &launch->runs) {
                int r = targets_add_pid(targets, run->pid, name, err);
                if (r < 0)
                        return r;
        }

        if (launch->runs.count > 1)
                targets->description = name; /* the recorder adds how many of the runs began */
        return 0;
}

static int run_record(const struct arguments *arguments, struct error *err)
{
        _cleanup_(foreground_free) struct foreground foreground = { .err = err };
        struct launch *launch = &foreground.launch;
        const char *program = arguments->operands[0];
        uint64_t runs = 1;

        int r = recording_options_read(&foreground.options, arguments, err);
        if (r < 0)
                return r;

        r = read_launch(launch, arguments, &foreground.options.request, &runs, err);
        if (r < 0)
                return r;

        if (program) {
                launch->preload = &foreground.options.preload;
                r = launch_prepare(launch, runs, err);
                if (r < 0)
                        return fail_as_a_shell_would(r, err);

                r = add_runs_as_targets(launch, &foreground.options.targets, err);
                if (r < 0)
                        return r;
        }

        /* A closed stderr must not cost the session. The command is forked by now, so it does not
         * inherit this. */
        signal(SIGPIPE, SIG_IGN);
        r = connect_and_start(&foreground, err);
        if (r < 0)
                return r;

        foreground.progress = (struct progress){
                .duration_ns = foreground.options.request.duration_ns,
                .shares_terminal = program,
        };
        announce(&foreground);
        warn_of_defaults(&foreground.options, arguments);
        if (launch->user)
                warn_of_unreachable_session(&foreground.options.request, foreground.id,
                                            launch->user, foreground.daemon_kind);
        if (program) {
                r = launch_release(launch, foreground.id, err);
                if (r < 0) {
                        discard(&foreground);
                        return fail_as_a_shell_would(r, err);
                }
        }
        return wait_until_done(&foreground, err);
}

const struct command record_command = {
        .name = "record",
        .operands = "[-- COMMAND...]",
        .operand_kind = VALUE_COMMAND_LINE,
        .summary = "Profile a command, running processes or the whole machine",
        .details =
                "A command is followed with its threads and children, and hotline exits as it\n"
                "did. Ctrl-C always leaves a finished session. With -d, a command runs on to its\n"
                "end.\n"
                "\n"
                "Examples:\n"
                "  sudo hotline record -- ./render scene.txt\n"
                "  sudo hotline record -p octave-cli -d 10s --name before\n"
                "  sudo hotline record -a -d 5 -o machine.hotline\n"
                "  sudo hotline record -u nginx -e cycles,cache-misses\n",
        .options = { target_options, launch_options, sampling_options },
        .most_operands = SIZE_MAX,
        .run = run_record,
};
