/* What a sample weighs. The recorder keeps changing each event's period, so that no workload can
 * stay in step with it, and a sample weighs the period that it ended. The kernel's own figure for
 * that will not do: cpu-clock keeps reporting the period that it was opened with. */
#pragma once

#include "bpf/sampler_abi.h"

/* Must see every overflow of the event on this CPU, whichever task it hits. `counter` is the
 * event's value at the overflow. Returns 0 for an overflow that is not to be a sample. */
static inline __attribute__((always_inline)) __u64
weigh_overflow(struct event_state *event, __u64 counter, __u64 suspensions, __u64 now_ns)
{
        __u64 period = event->period;

        /* The first page fault after a change is no fair draw: it is likely to be one that follows
         * a long pause. */
        if (event->next_overflow_is_forced) {
                event->next_overflow_is_forced = 0;
                return 0;
        }

        /* A new period makes the kernel drop what it had counted of the old one. That part goes to
         * the next sample, so that the weights still add up to the counter. */
        __u64 counted = counter - event->last_count, weight = period;
        if (period != event->last_period) {
                __u64 most = period + event->last_period;
                weight = counted < most ? counted : most;
        }

        if (suspensions != event->last_suspensions && counted > weight)
                event->skipped += (counted - weight + period / 2) / period;

        event->last_overflow_ns = now_ns;
        event->last_count = counter;
        event->last_period = period;
        event->last_suspensions = suspensions;
        return weight;
}
