#include "daemon/manager/maintenance.h"

#include "daemon/journal.h"
#include "lib/base/spawn.h"

static int on_exit_of_run(_unused_ sd_event_source *source, _unused_ const siginfo_t *info,
                          void *context)
{
        struct maintenance *maintenance = context;

        /* sd-event reaps it when we return. */
        sd_event_source_set_child_process_own(maintenance->process, false);
        maintenance->process = sd_event_source_unref(maintenance->process);
        if (maintenance->is_pending && maintenance_request(maintenance))
                return 0;

        if (maintenance->done)
                maintenance->done(maintenance->context);
        return 0;
}

static int start_run(struct maintenance *maintenance, struct error *err)
{
        const char *const argv[] = { "hotlined", maintenance->option, NULL };

        pid_t pid = spawn("/proc/self/exe", argv, STDERR_FILENO, /* flags= */ 0, err);
        if (pid < 0)
                return pid;

        int r = sd_event_add_child(maintenance->event, &maintenance->process, pid, WEXITED,
                                   on_exit_of_run, maintenance);
        if (r < 0)
                return r;

        /* The process is killed if its source is freed first. */
        sd_event_source_set_child_process_own(maintenance->process, true);
        return 0;
}

bool maintenance_request(struct maintenance *maintenance)
{
        maintenance->is_pending = maintenance_is_running(maintenance);
        if (maintenance->is_pending)
                return true;

        struct error err = { 0 };
        int r = start_run(maintenance, &err);
        if (r < 0) {
                journal_failure(&err, r);
                return false;
        }
        return true;
}

void maintenance_stop(struct maintenance *maintenance)
{
        maintenance->process = sd_event_source_disable_unref(maintenance->process);
        maintenance->is_pending = false;
}
