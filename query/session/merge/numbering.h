/* Numbers millions of 64-bit keys 1, 2, 3... A table so large misses the cache at every look-up, so
 * the caller supplies each key's hash, and can say in advance which it will need. Zeroed, it is
 * empty. */
#pragma once

#include "lib/base/cleanup.h"

struct numbered_key {
        uint64_t key;
        uint32_t hash;
        uint32_t number; /* 0 in a free slot */
};

struct key_numbering {
        struct numbered_key *slots;
        size_t capacity; /* 0, or a power of two */
        size_t count;
};

static inline uint32_t numbering_hash(uint32_t high, uint32_t low)
{
        uint64_t mixed = ((uint64_t)high << 32 | low) * 0x9e3779b97f4a7c15;
        return (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 32;
}

static inline void numbering_expect(const struct key_numbering *numbering, uint32_t hash)
{
        if (numbering->slots)
                __builtin_prefetch(&numbering->slots[hash & (numbering->capacity - 1)]);
}

/* A key must always come with one hash. Returns 0 if memory ran out. */
uint32_t numbering_add(struct key_numbering *numbering, uint64_t key, uint32_t hash);
void numbering_free(struct key_numbering *numbering);
