/* Keeps series going: the one that hotlined.conf asks for, and those that people started before the
 * daemon or a recorder last ended. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/manager/peer.h"
#include "lib/store/layout.h"

struct manager;

struct always_on {
        sd_event_source *timer;
        uint64_t last_try_us;
        uint64_t delay_us;
        bool skips_configured; /* in a daemon on demand, or after `hotline stop` */
};

int always_on_begin(struct manager *manager, bool is_on_demand);

/* Resumes every series that is not being recorded. The first try is at once, and tries that follow
 * each other closely back off, up to five minutes. */
void always_on_check(struct manager *manager);

/* Whether a series that somebody started is waiting for its next try. */
bool always_on_is_waiting(struct manager *manager);

/* Sees to it that a series is not resumed: the configured one until the next reload. */
void always_on_end(struct manager *manager, uid_t owner, uint32_t id, bool is_configured);

/* The same for one that is between two recorders, if it is the peer's to stop. `*path` is its
 * folder. */
bool always_on_end_waiting(struct manager *manager, const struct peer *peer, uint32_t id,
                           struct store_path *path);

/* Follows a change to the settings of the configured series. */
void always_on_reload(struct manager *manager, bool has_changed);
