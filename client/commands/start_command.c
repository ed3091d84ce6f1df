#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "client/cli/recording_options.h"
#include "client/cli/surprises.h"
#include "client/commands/commands.h"
#include "client/control/daemon_link.h"
#include "lib/base/spawn.h"

/* Waits for the recording to end, however long that takes, and moves it to its file. */
static int deliver_when_finished(struct recording_options *options, sd_bus *bus, uint32_t id,
                                 struct error *err)
{
        for (;;) {
                _cleanup_(sd_bus_message_unrefp) sd_bus_message *message = NULL;
                const char *path;

                int r = sd_bus_process(bus, &message);
                if (r == 0)
                        r = sd_bus_wait(bus, CONTROL_NO_TIMEOUT);
                if (r < 0 && r != -EINTR)
                        return r;

                if (message && sd_bus_message_is_signal(message, CONTROL_INTERFACE, "Finished") &&
                    sd_bus_message_read(message, "uss", /* id= */ NULL, &path,
                                        /* problem= */ NULL) > 0)
                        return path[0] ? recording_options_deliver(options, bus, id, path, err) : 0;
        }
}

/* With a `ready_fd` other than -1, this process writes a byte to it once sampling is live, and then
 * waits in the background to deliver the session. */
static int start(const struct arguments *arguments, int ready_fd, struct error *err)
{
        _cleanup_(recording_options_free) struct recording_options options = { 0 };
        _cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        uint32_t id = 0;

        int r = recording_options_read(&options, arguments, err);
        if (r < 0)
                return r;

        r = daemon_connect(/* event= */ NULL, &bus, /* kind= */ NULL, err);
        if (r < 0)
                return r;

        r = recording_options_start(&options, bus, &id, err);
        if (r < 0)
                return r;

        printf("%u\n", id);
        fflush(stdout);
        warn_of_defaults(&options, arguments);
        if (ready_fd < 0)
                return 0;

        prctl(PR_SET_PDEATHSIG, 0);
        spawn_detach_self(/* first_closed_fd= */ INT_MAX);
        if (write(ready_fd, "", 1) < 0)
                return negative_errno();
        return deliver_when_finished(&options, bus, id, err);
}

/* The daemon never writes to a path that a client gave it, so for -o a child of this process stays
 * in the background to move the session there. */
static int start_with_helper(const struct arguments *arguments, struct error *err)
{
        int ends[2], status;
        char ready;

        if (pipe2(ends, O_CLOEXEC) < 0)
                return error_errno(err, "cannot start a helper");
        pid_t pid = fork();
        if (pid < 0)
                return error_errno(err, "cannot start a helper");
        if (pid == 0) {
                /* A command that is ended while it waits must not start a recording later. */
                prctl(PR_SET_PDEATHSIG, SIGKILL);
                if (dup2(ends[1], SPAWN_CHANNEL_FD) < 0 ||
                    close_range(SPAWN_CHANNEL_FD + 1, ~0U, 0) < 0)
                        return error_errno(err, "cannot start a helper");
                return start(arguments, SPAWN_CHANNEL_FD, err);
        }

        close(ends[1]);
        _cleanup_close_ int ready_fd = ends[0];
        if (TEMP_FAILURE_RETRY(read(ready_fd, &ready, 1)) == 1)
                return 0;

        /* The child has failed, and has printed why. */
        if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) != pid || !WIFEXITED(status))
                return EXIT_FAILURE;
        return WEXITSTATUS(status);
}

static int run_start(const struct arguments *arguments, struct error *err)
{
        if (arguments_get(arguments, "output"))
                return start_with_helper(arguments, err);
        return start(arguments, /* ready_fd= */ -1, err);
}

const struct command start_command = {
        .name = "start",
        .summary = "Begin a recording in the background, and print its id",
        .details = "It ends at `hotline stop`, at -d, or when its targets exit, and can be read\n"
                   "meanwhile.\n"
                   "\n"
                   "Examples:\n"
                   "  sudo hotline start -p postgres --children --name nightly\n"
                   "  sudo hotline pause; ./warm-up; sudo hotline resume\n"
                   "  sudo hotline stop nightly\n"
                   "  sudo hotline start -a --keep 24h     # at 19 Hz; read it with --since 10m\n",
        .options = { target_options, sampling_options, series_options },
        .run = run_start,
};
