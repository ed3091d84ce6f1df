/* Chooses and sizes the part of the sampler's BPF object that --memory and --heap need. Without
 * them, nothing is attached to the allocator or to the events of pages. */
#pragma once

#include "daemon/recorder/capture/plan.h"

struct sampler_bpf;

/* The least that the ring should hold, or 0. */
uint32_t memory_programs_ring_size(const struct plan *plan);

/* Comes after the other settings have been made, and before the object is loaded. */
void memory_programs_configure(struct sampler_bpf *bpf, const struct plan *plan);

/* Attaches the programs whose tracepoints a kernel may lack. It then does nothing that they follow.
 */
int memory_programs_attach_optional(struct sampler_bpf *bpf);
