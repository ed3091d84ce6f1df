/* Ends a recording: stops its sampling, saves the rest, notes what was unusual about the end, and
 * seals the session. */
#pragma once

#include "daemon/recorder/collector.h"

enum recording_end {
        END_COMPLETE,
        END_INTERRUPTED,
        END_DISCARDED
};

/* Of the processes that the request names. */
struct target_exits {
        size_t running;
        uint64_t first_ns; /* 0 if none has exited */
};

struct ending {
        enum recording_end how;
        const char *problem; /* NULL unless that is why the recording ends */
        bool is_within_delay;
        struct target_exits exits;
};

/* The observer hears of the result. Only collector_close() may follow. */
void ending_run(const struct ending *ending, struct collector *collector);
