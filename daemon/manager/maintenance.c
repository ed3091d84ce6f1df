#include "daemon/manager/maintenance.h"

#include "daemon/journal.h"
#include "lib/base/spawn.h"

static int on_exit_of_run(_unused_ sd_event_source *source, _unused_ const siginfo_t *info,
                          void *context)
{
        struct chore *chore = context;

        /* sd-event reaps it when we return. */
        sd_event_source_set_child_process_own(chore->process, false);
        chore->process = sd_event_source_unref(chore->process);
        if (!(chore->is_owed && chore_request(chore)) && chore->done)
                chore->done(chore->context);
        return 0;
}

bool chore_request(struct chore *chore)
{
        const char *const argv[] = { "hotlined", chore->option, NULL };
        struct error err = { 0 };

        chore->is_owed = chore_is_running(chore);
        if (chore->is_owed)
                return true;

        pid_t pid = spawn("/proc/self/exe", argv, STDERR_FILENO, 0, &err);
        int r = pid < 0 ? pid
                        : sd_event_add_child(chore->event, &chore->process, pid, WEXITED,
                                             on_exit_of_run, chore);
        if (r < 0)
                journal_failure(&err, r);
        else
                sd_event_source_set_child_process_own(chore->process, true);
        return r >= 0;
}

void chore_stop(struct chore *chore)
{
        chore->process = sd_event_source_disable_unref(chore->process);
        chore->is_owed = false;
}
