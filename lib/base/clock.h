/* Time is CLOCK_MONOTONIC in nanoseconds throughout, as in BPF and in perf's records. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

static inline uint64_t timespec_ns(struct timespec time)
{
        return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

static inline uint64_t clock_ns(clockid_t clock)
{
        struct timespec time;
        clock_gettime(clock, &time);
        return timespec_ns(time);
}

static inline uint64_t now_ns(void)
{
        return clock_ns(CLOCK_MONOTONIC);
}

/* The time since 1970 of a monotonic time, to compare with the time stamps of files. */
static inline uint64_t wall_time_ns(uint64_t monotonic_ns)
{
        return clock_ns(CLOCK_REALTIME) - now_ns() + monotonic_ns;
}
