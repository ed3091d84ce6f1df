/* Work for the programs of this folder, measured in CPU time so that load does not change it. */
#pragma once

#include <time.h>

static inline double cpu_seconds(void)
{
        struct timespec now;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* A macro, so that the time is spent in the function and on the line that use it. */
#define SPIN(seconds)                                                                              \
        for (double end = cpu_seconds() + (seconds); cpu_seconds() < end;)                         \
                for (volatile int turn = 0; turn < 100000;)                                        \
        turn = turn + 1
