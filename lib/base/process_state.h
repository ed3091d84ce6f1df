/* What one of hotline's own processes is doing, for telling a busy one from one that is stuck. */
#pragma once

#include <sys/types.h>

#include "lib/base/cleanup.h"

enum process_activity {
        PROCESS_UNKNOWN, /* it has gone, or cannot be seen */
        PROCESS_RUNNABLE,
        PROCESS_ASLEEP,
        PROCESS_IN_KERNEL, /* asleep where no signal wakes it, as in a write to a slow disk */
        PROCESS_STOPPED,   /* by a signal or a debugger */
};

struct process_state {
        enum process_activity activity;
        uint64_t cpu_time_ns;
        char name[16];
};

struct process_state process_state_read(pid_t pid);
