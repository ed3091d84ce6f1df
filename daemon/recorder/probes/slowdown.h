/* How much the probes slow their targets, as the factor by which they raise the CPU time.
 *
 * Hits times the cost of one is a lower bound, and a poor one: where probes take nearly all of the
 * time, a small error in that cost is most of what seems left for the program. The samples tell it
 * better. One that is taken during a hit has the address of the probe, or that at which the program
 * goes on. Most are in the kernel. The rest waited for interrupts to be enabled, and so seem to be
 * in the program. */
#pragma once

#include "lib/base/cleanup.h"

/* Running totals, or their growth over some time. */
struct probe_usage {
        uint64_t cpu_ns;   /* of the targets, with the probes' share */
        uint64_t timed_ns; /* the hits, at the cost that the recorder measured on itself */
        uint64_t samples;
        uint64_t weight;

        /* Of the samples that were taken at a probe and in the kernel. */
        uint64_t sure_weight;
        /* Of those that may have been the program's own: it was running at a probe's address, which
         * may be hot by itself, or was in the kernel with no address to go by. */
        uint64_t doubtful_weight;
};

/* The share of the CPU time that the probes took. It is below 1, and rather too low: the program
 * also runs slower for a while after each trap. */
double probe_usage_share(const struct probe_usage *usage);

/* It starts zeroed, and its owner adds to `total`. */
struct slowdown_meter {
        struct probe_usage total;
        struct probe_usage at_last_reading;
};

/* The slowdown since the last reading, or 0 if that has seen too little CPU time to tell whether it
 * is above `limit`. */
double slowdown_meter_read(struct slowdown_meter *meter, double limit);
