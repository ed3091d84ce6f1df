/* How much of the time a sampling event really runs. The kernel takes it off the PMU when there are
 * more events than counters (multiplexing), and when it overflows too often (throttling). Its
 * samples then stand for more than their periods. */
#pragma once

#include "daemon/recorder/capture/machine.h"

/* Zero it to begin. */
struct duty {
        struct event_reading last;
        uint64_t throttled_since_ns; /* or 0 */
        uint64_t throttled_ns;       /* since the last reading */
        /* The time off the PMU for each unit of time on it, between the last two readings. */
        double missing;
        bool was_multiplexed;
        bool was_throttled;
};

static inline void duty_throttle(struct duty *duty, bool is_throttled, uint64_t time_ns)
{
        if (duty->throttled_since_ns && time_ns > duty->throttled_since_ns)
                duty->throttled_ns += time_ns - duty->throttled_since_ns;
        duty->throttled_since_ns = is_throttled ? time_ns : 0;
        duty->was_throttled |= is_throttled;
}

static inline void duty_update(struct duty *duty, const struct event_reading *reading,
                               uint64_t time_ns)
{
        duty_throttle(duty, duty->throttled_since_ns, time_ns);

        uint64_t enabled_ns = reading->enabled_ns - duty->last.enabled_ns;
        uint64_t running_ns = reading->running_ns - duty->last.running_ns;
        /* An interval with no running at all has no samples to scale: it joins the next. */
        if (running_ns <= duty->throttled_ns)
                return;

        duty->missing = (double)enabled_ns / (double)(running_ns - duty->throttled_ns) - 1;
        duty->was_multiplexed |= running_ns < enabled_ns - enabled_ns / 100;
        duty->throttled_ns = 0;
        duty->last = *reading;
}

static inline uint64_t duty_scale(const struct duty *duty, uint64_t weight)
{
        return weight + (uint64_t)((double)weight * MAX(duty->missing, 0));
}
