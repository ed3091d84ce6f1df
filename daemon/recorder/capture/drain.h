/* Takes samples out of BPF's ring and counts, and joins each to its stacks. */
#pragma once

#include "daemon/recorder/capture/sampler.h"

struct drain;

struct drain_sink {
        int (*change)(void *context, const struct change *change);
        int (*sample)(void *context, struct sample *sample);
        void *context;
};

int drain_new(int ring_fd, struct drain_sink sink, struct drain **out);
void drain_free(struct drain *drain);
DEFINE_CLEANUP(struct drain *, drain_free)

/* Emits what the ring held at the time of the call. */
int drain_ring(struct drain *drain);

/* Emits and empties the half that sampler_flip() has just returned. `stack_map` is what that half's
 * stack map held. */
int drain_counts(struct drain *drain, struct counts_half half, const struct stack_table *stack_map);
