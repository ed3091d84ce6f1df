/* Tells the user on stderr what a command is waiting for. While hotlined has a recording or a call
 * of ours it sends something every two seconds: progress, or what it waits for itself. So a longer
 * silence is the daemon's own. */
#pragma once

#include "client/output/text/progress.h"
#include "lib/control/protocol.h"

enum {
        DAEMON_MONITOR_INTERVAL_MS = 250
};

struct daemon_monitor {
        struct progress *progress; /* to clear before a message, or NULL */
        sd_bus_slot *filter;
        pid_t daemon_pid; /* 0 if it is not known */
        uint64_t heard_ns;
        uint64_t told_ns;
        char awaited[160]; /* completes "waiting for", or is "" if the user has been told nothing */
};

/* `monitor` starts zeroed but for `progress`, and must stay where it is. */
int daemon_monitor_start(struct daemon_monitor *monitor, sd_bus *bus);
void daemon_monitor_stop(struct daemon_monitor *monitor);

/* Call it at each interval, once the bus has been read. Returns whether the daemon is silent. */
bool daemon_monitor_check(struct daemon_monitor *monitor);
