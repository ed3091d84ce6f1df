/* hotlined holds the privilege. Its main process serves the socket, and each recording is a process
 * of its own. */

#include <signal.h>
#include <sys/prctl.h>

#include "config.h"
#include "daemon/manager.h"
#include "daemon/recorder_bus.h"
#include "lib/base/file.h"
#include "lib/base/spawn.h"
#include "lib/base/text.h"

static const char usage[] =
        "Usage: hotlined [--help | --version]\n"
        "\n"
        "The daemon of the hotline profiler. It runs in the foreground, as root.\n"
        "`sudo hotline record` starts one by itself where none is running.\n"
        "\n"
        "  HOTLINE_DIR      the store of sessions (/var/lib/hotline)\n"
        "  HOTLINE_SOCKET   the socket to listen on (/run/hotline/socket)\n"
        "  HOTLINE_DEBUG    if set, print what libbpf and the verifier say\n";

static int serve(const struct store_path *store, bool is_on_demand, struct error *err)
{
        _cleanup_(manager_freep) struct manager *manager = NULL;

        if (geteuid() != 0) {
                error_format(err, 0, "only root can load BPF programs");
                return error_remedy(err, -EPERM, "Run it with sudo.");
        }

        /* Recorders inherit the store, and do not keep the working folder. */
        int r = manager_new(store, is_on_demand, &manager, err);
        if (r == 0 && (setenv("HOTLINE_DIR", store->text, true) < 0 || chdir("/") < 0))
                r = negative_errno();

        /* The client that started us waits for the pipe to close, and reads why if we failed. */
        if (is_on_demand) {
                if (r < 0 && r != -EADDRINUSE)
                        file_write_all(SPAWN_CHANNEL_FD, err, sizeof(*err));
                close(SPAWN_CHANNEL_FD);
        }
        return r < 0 ? r : manager_run(manager);
}

int main(int argc, char *argv[])
{
        const char *option = argc > 1 ? argv[1] : "";
        bool is_recorder = text_equal(option, "--recorder"),
             is_on_demand = text_equal(option, "--on-demand");

        if (text_equal(option, "--help") || text_equal(option, "-h"))
                return fputs(usage, stdout) < 0;
        if (text_equal(option, "--version"))
                return puts("hotlined " HOTLINE_VERSION) < 0;
        if (argc > 1 + (is_recorder || is_on_demand)) {
                fprintf(stderr, "hotlined: unknown argument '%s'\nSee `hotlined --help`.\n",
                        argv[argc - 1]);
                return 2;
        }

        /* A limit on the size of files should show as a failed write. */
        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN);
        prctl(PR_SET_NAME, "hotlined");

        struct error err = { 0 };
        struct store_path store;
        int r = store_root(&store, &err);
        if (r == 0)
                r = is_recorder ? recorder_bus_run(&store, &err)
                                : serve(&store, is_on_demand, &err);
        if (r < 0)
                error_print(&err, r);
        return r < 0;
}
