/* Keeps series going: the one that hotlined.conf asks for, and those that people started before the
 * daemon or a recorder last ended. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base/cleanup.h"

struct manager;

struct always_on {
        sd_event_source *timer;
        uint64_t last_try_us;
        uint64_t delay_us;
        bool skips_configured; /* in a daemon on demand, or after `hotline stop` */
};

int always_on_begin(struct manager *manager, bool is_on_demand);

/* Has every series resumed that is not being recorded: at once, or later if that keeps happening.
 */
void always_on_check(struct manager *manager);

/* Follows a change to the settings of the configured series. */
void always_on_reload(struct manager *manager, bool has_changed);
