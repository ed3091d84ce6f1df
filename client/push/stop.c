#include "client/push/stop.h"

#include <signal.h>

#include "lib/base/clock.h"

static sigset_t stop_signals(void)
{
        sigset_t set;

        sigemptyset(&set);
        sigaddset(&set, SIGINT);
        sigaddset(&set, SIGTERM);
        return set;
}

void stop_hold_signals(void)
{
        sigset_t set = stop_signals();

        sigprocmask(SIG_BLOCK, &set, NULL);
        signal(SIGPIPE, SIG_IGN);
}

bool stop_is_asked(void)
{
        sigset_t set;
        return sigpending(&set) == 0 && (sigismember(&set, SIGINT) || sigismember(&set, SIGTERM));
}

bool stop_sleep(uint64_t duration_ns)
{
        sigset_t set = stop_signals();

        for (uint64_t now = now_ns(), end = now + duration_ns; now < end; now = now_ns()) {
                struct timespec left = { (time_t)((end - now) / NS_PER_S),
                                         (long)((end - now) % NS_PER_S) };

                /* The signal is raised again, because stop_is_asked() looks for a pending one. */
                if (sigtimedwait(&set, NULL, &left) > 0) {
                        raise(SIGTERM);
                        break;
                }
        }
        return !stop_is_asked();
}
