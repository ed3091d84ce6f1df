/* Measures what a hit costs on this machine, by probing the recorder itself. */
#pragma once

#include "daemon/recorder/probes/uprobes.h"

/* The measurement uses this many probes, numbered from 0. */
enum {
        HIT_COST_PROBES = 2
};

struct hit_cost {
        uint64_t emulated_ns; /* where the kernel emulates the probed instruction */
        uint64_t stepped_ns;  /* where it has to single-step it */
};

/* Appends to `links`. */
int hit_cost_measure(struct uprobes *uprobes, link_vector *links, struct hit_cost *out);
