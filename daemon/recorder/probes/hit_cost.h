/* Measures what a hit costs on this machine, by probing the recorder itself. */
#pragma once

#include "daemon/recorder/probes/uprobes.h"

/* It takes the probes with the lowest numbers. */
enum {
        HIT_COST_PROBES = 2
};

struct hit_cost {
        uint64_t emulated_ns;
        uint64_t stepped_ns;
};

/* Appends to `links`. */
int hit_cost_measure(struct uprobes *uprobes, link_vector *links, struct hit_cost *out);
