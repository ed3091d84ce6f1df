/* Takes samples out of BPF's ring and maps, and joins each to its stacks. */
#pragma once

#include "daemon/capture/sampler.h"

struct drain;

struct drain_sink {
        int (*change)(void *context, const struct change *change);
        int (*sample)(void *context, struct sample *sample);
        void *context;
};

int drain_new(struct sampler_fds fds, size_t stack_map_depth, struct drain_sink sink,
              struct drain **out);
void drain_free(struct drain *drain);
DEFINE_CLEANUP(struct drain *, drain_free)

/* Emits what the ring held at the time of the call. */
int drain_ring(struct drain *drain);

/* Emits and empties the set of maps that sampler_flip() has just returned. */
int drain_maps(struct drain *drain, uint32_t half);
