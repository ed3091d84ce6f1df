/* The addresses of the sampled blocks, so that only their frees cost a trap. It takes no lock, so a
 * fork or a signal can come at any moment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum {
        SAMPLED_BUCKET_BITS = 18
};

/* How many blocks each bucket has. Nearly every free ends here, with one byte read. */
extern uint8_t sampled_bucket_sizes[1 << SAMPLED_BUCKET_BITS];

static inline uint32_t sampled_bucket_of(const void *block)
{
        return (uintptr_t)block * 0x9e3779b97f4a7c15 >> (64 - SAMPLED_BUCKET_BITS);
}

static inline bool sampled_blocks_may_have(const void *block)
{
        return __atomic_load_n(&sampled_bucket_sizes[sampled_bucket_of(block)], __ATOMIC_RELAXED);
}

/* Returns false if there is no room. */
bool sampled_blocks_add(const void *block);

/* Returns whether it was there. */
bool sampled_blocks_remove(const void *block);

#pragma GCC visibility pop
