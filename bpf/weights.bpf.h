/* What a sample weighs. The recorder keeps changing each event's period, so that no workload can
 * stay in step with it, and a sample weighs the period that it ended. */
#pragma once

#include "bpf/maps.bpf.h"

/* Must see every overflow of the event on this CPU, whichever task it hits. The kernel's own figure
 * for the period will not do: cpu-clock keeps reporting the one that it was opened with. */
static __always_inline __u64 weigh_overflow(struct bpf_perf_event_data *context,
                                            const struct cpu_state *cpu, struct event_state *event,
                                            __u64 now_ns)
{
        __u64 period = event->period;
        struct bpf_perf_event_value reading;

        event->overflows++;
        event->last_overflow_ns = now_ns;
        if (!period || bpf_perf_prog_read_value(context, &reading, sizeof(reading)) < 0)
                return context->sample_period;

        /* A new period makes the kernel drop what it had counted of the old one. That part goes to
         * the next sample, so that the weights still add up to the counter. */
        __u64 counted = reading.counter - event->last_count, weight = period;
        if (period != event->last_period)
                weight = counted < period + event->last_period ? counted
                                                               : period + event->last_period;

        if (cpu->blind_spells != event->last_blind_spells && counted > weight)
                event->skipped += (counted - weight + period / 2) / period;

        event->last_count = reading.counter;
        event->last_period = period;
        event->last_blind_spells = cpu->blind_spells;
        return weight;
}
