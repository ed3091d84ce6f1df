/* Watches a recorder that has fallen silent. One that is well sends its progress at least once a
 * second. One that is stopped, or has a stopped worker, is sent SIGCONT once something is overdue,
 * so that it can finish its session. One that still does not end is killed, and recovery keeps what
 * it had saved. Only a recorder with probes in a target is killed while it is busy. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base/cleanup.h"

#define WATCHDOG_NEVER UINT64_MAX

struct watchdog {
        /* The owner keeps these up to date. Each time is WATCHDOG_NEVER where there is none. */
        pid_t pid;              /* of the recorder, and 0 once it has exited */
        uint64_t end_ns;        /* when the recording is to end */
        uint64_t call_ns;       /* of the oldest call that it has yet to answer */
        uint64_t probes_end_ns; /* when its probes are to go, if that is before the end */
        bool has_probes;
        bool is_starting;

        /* Called a few times a second for as long as the silence lasts. `awaited` completes
         * "waiting for", or is "" while the wait is too short to be worth telling. */
        void (*on_silence)(void *context, const char *awaited);
        void *context;

        sd_event_source *timer;
        /* These two are sums of ticks, so that time which the daemon itself spent stopped is not
         * held against the recorder. */
        uint64_t silent_ns;
        uint64_t idle_ns;
        uint64_t cpu_time_ns; /* of the recorder and its children, at the last tick */
        bool has_killed;
};

/* Set the owner's fields and the callback first, and zero the rest. */
int watchdog_start(struct watchdog *watchdog, sd_event *event);
void watchdog_stop(struct watchdog *watchdog);

/* The recorder has sent something. */
void watchdog_reset(struct watchdog *watchdog);
