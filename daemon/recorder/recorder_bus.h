/* The life of a recorder process: `hotlined --recorder`, driven by the daemon that started it. */
#pragma once

#include "lib/store/layout.h"

/* Serves one recording on SPAWN_CHANNEL_FD. */
int recorder_bus_run(const struct store_path *store, struct error *err);
