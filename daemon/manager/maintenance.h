/* Work on the store that takes too long for the main loop, done by `hotlined OPTION` in a process
 * of its own. One runs at a time. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base/cleanup.h"

struct chore {
        const char *option;
        sd_event *event;
        void (*done)(void *context); /* no run is under way or owed; may be NULL */
        void *context;

        sd_event_source *process;
        bool is_owed;
};

/* Sees to it that a whole run begins after this call. Returns false if none can be started. */
bool chore_request(struct chore *chore);

static inline bool chore_is_running(const struct chore *chore)
{
        return chore->process;
}

/* Kills a run that is under way. */
void chore_stop(struct chore *chore);
