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
        if (!(maintenance->is_owed && maintenance_request(maintenance)) && maintenance->done)
                maintenance->done(maintenance->context);
        return 0;
}

bool maintenance_request(struct maintenance *maintenance)
{
        const char *const argv[] = { "hotlined", maintenance->option, NULL };
        struct error err = { 0 };

        maintenance->is_owed = maintenance_is_running(maintenance);
        if (maintenance->is_owed)
                return true;

        pid_t pid = spawn("/proc/self/exe", argv, STDERR_FILENO, 0, &err);
        int r = pid < 0 ? pid
                        : sd_event_add_child(maintenance->event, &maintenance->process, pid,
                                             WEXITED, on_exit_of_run, maintenance);
        if (r < 0)
                journal_failure(&err, r);
        else
                sd_event_source_set_child_process_own(maintenance->process, true);
        return r >= 0;
}

void maintenance_stop(struct maintenance *maintenance)
{
        maintenance->process = sd_event_source_disable_unref(maintenance->process);
        maintenance->is_owed = false;
}
