/* hotlined holds the privilege. Its main process serves the socket, and each recording is a process
 * of its own. */

#include <signal.h>
#include <sys/prctl.h>

#include "config.h"
#include "daemon/journal.h"
#include "daemon/manager/manager.h"
#include "daemon/recorder/recorder_bus.h"
#include "daemon/spool/retention.h"
#include "daemon/spool/session_files.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/spawn.h"
#include "lib/base/text.h"
#include "lib/control/fd_bundle.h"

static const char usage[] =
        "Usage: hotlined [--check-config | --help | --version]\n"
        "\n"
        "The daemon of the hotline profiler. It runs in the foreground, as root.\n"
        "`sudo hotline record` starts one by itself where none is running.\n"
        "\n"
        "  --check-config   read the configuration, and print the settings that result\n"
        "\n"
        "  HOTLINE_CONFIG   the configuration (" HOTLINE_SYSCONFDIR "/hotline/hotlined.conf)\n"
        "  HOTLINE_DIR      the store of sessions (/var/lib/hotline)\n"
        "  HOTLINE_SOCKET   the socket to listen on (/run/hotline/socket)\n"
        "  HOTLINE_DEBUG    if set, print what libbpf and the verifier say\n"
        "  HOTLINE_LOG      if `debug`, print each failure that is ignored\n";

/* Changes to the root folder. The paths in the environment are made absolute first, because the
 * processes that we start inherit them. */
static int leave_working_folder(const struct store_path *store)
{
        _cleanup_free_ char *here = settings_path()[0] == '/' ? NULL : getcwd(NULL, 0);
        _cleanup_free_ char *settings = here ? text_format("%s/%s", here, settings_path()) : NULL;

        if (settings && setenv("HOTLINE_CONFIG", settings, /* replace= */ true) < 0)
                return negative_errno();
        if (setenv("HOTLINE_DIR", store->text, /* replace= */ true) < 0 || chdir("/") < 0)
                return negative_errno();
        return 0;
}

static int start_listening(const struct store_path *store, bool is_on_demand, struct manager **out,
                           struct error *err)
{
        int r = manager_new(store, is_on_demand, out, err);
        if (r < 0)
                return r;

        return leave_working_folder(store);
}

/* The client that started a daemon on demand waits for the pipe to close, and reads from it why the
 * daemon failed. That another daemon has the socket is no failure for the client. */
static void report_to_client(int result, const struct error *err)
{
        if (result < 0 && result != -EADDRINUSE)
                log_ignored(file_write_all(SPAWN_CHANNEL_FD, err, sizeof(*err)), /* err= */ NULL,
                            "telling the client of a failure");
        close(SPAWN_CHANNEL_FD);
}

static int serve(const struct store_path *store, bool is_on_demand, struct error *err)
{
        _cleanup_(manager_freep) struct manager *manager = NULL;

        if (geteuid() != 0) {
                error_format(err, 0, "only root can load BPF programs");
                return error_remedy(err, -EPERM, "Run it with sudo.");
        }

        int r = start_listening(store, is_on_demand, &manager, err);
        if (is_on_demand)
                report_to_client(r, err);
        if (r < 0)
                return r;

        return manager_run(manager);
}

static int run_service(const struct store_path *store, struct error *err)
{
        return serve(store, /* is_on_demand= */ false, err);
}

static int run_on_demand(const struct store_path *store, struct error *err)
{
        return serve(store, /* is_on_demand= */ true, err);
}

/* The settings are those that the daemon last loaded, and not what their file holds by now. */
static int run_retention(const struct store_path *store, struct error *err)
{
        uint64_t age_s, size_bytes;

        if (parse_unsigned(getenv(RETENTION_AGE_VARIABLE) ?: "", UINT64_MAX, &age_s) < 0 ||
            parse_unsigned(getenv(RETENTION_SIZE_VARIABLE) ?: "", UINT64_MAX, &size_bytes) < 0)
                return error_set(err, -EINVAL,
                                 "--expire is started by the daemon, and not by hand");
        return retention_apply(store, age_s, size_bytes, err);
}

static int check_settings(_unused_ const struct store_path *store, struct error *err)
{
        struct settings settings;

        int r = settings_load(&settings, err);
        if (r < 0)
                return r;

        settings_write(&settings, stdout);
        return 0;
}

/* Those after the first two are for hotline's own programs to start. */
static const struct role {
        const char *option;
        int (*run)(const struct store_path *store, struct error *err);
        bool is_maintenance; /* its failure goes to the journal */
} roles[] = {
        { .option = "", .run = run_service },
        { .option = "--check-config", .run = check_settings },
        { .option = "--on-demand", .run = run_on_demand },
        { .option = "--recorder", .run = recorder_bus_run },
        { .option = "--recover", .run = live_sessions_recover, .is_maintenance = true },
        { .option = "--expire", .run = run_retention, .is_maintenance = true },
};

static int run_role(const struct role *role, struct error *err)
{
        struct store_path store;

        int r = store_root(&store, err);
        if (r < 0)
                return r;

        return role->run(&store, err);
}

int main(int argc, char *argv[])
{
        const char *option = argc > 1 ? argv[1] : "";
        const struct role *role = NULL;

        if (text_equal(option, "--help") || text_equal(option, "-h"))
                return fputs(usage, stdout) < 0;
        if (text_equal(option, "--version"))
                return puts("hotlined " HOTLINE_VERSION) < 0;
        for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
                if (text_equal(option, roles[i].option))
                        role = &roles[i];
        if (!role || argc > 2) {
                fprintf(stderr, "hotlined: unknown argument '%s'\nSee `hotlined --help`.\n",
                        argv[role ? 2 : 1]);
                return 2;
        }

        /* A limit on the size of files should show as a failed write. */
        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN);
        prctl(PR_SET_NAME, "hotlined");

        /* A descriptor is held for each client, each binary, and each thread's counters. */
        raise_descriptor_limit();

        struct error err = { 0 };
        int r = run_role(role, &err);
        if (r < 0 && role->is_maintenance)
                journal_failure(&err, r);
        else if (r < 0)
                error_print(&err, r);
        return r < 0;
}
