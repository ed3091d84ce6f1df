/* Work on the store that takes too long for the main loop, done by `hotlined OPTION` in a process
 * of its own. One runs at a time. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base/cleanup.h"

struct maintenance {
        const char *option;
        sd_event *event;
        void (*done)(void *context); /* called when no run is under way or pending; may be NULL */
        void *context;

        sd_event_source *process;
        bool is_pending; /* another run is to follow the one that is under way */
};

/* Sees to it that a whole run begins after this call. Returns false if none can be started. */
bool maintenance_request(struct maintenance *maintenance);

static inline bool maintenance_is_running(const struct maintenance *maintenance)
{
        return maintenance->process;
}

/* Kills a run that is under way. */
void maintenance_stop(struct maintenance *maintenance);
