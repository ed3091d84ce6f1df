/* SIGINT and SIGTERM, held back until the pusher is ready for them. */
#pragma once

#include "lib/base/cleanup.h"

void stop_hold_signals(void);
bool stop_is_asked(void);

/* Returns false, and early, if a stop is asked for. */
bool stop_sleep(uint64_t duration_ns);
