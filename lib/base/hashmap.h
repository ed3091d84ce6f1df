/* A hash map from 64-bit keys to non-zero 64-bit values: ids, indexes plus one, or pointers.
 * Wider keys go through an interner first. A zeroed map is empty and ready to use. */
#pragma once

#include "lib/base/cleanup.h"

struct hashmap_entry {
        uint64_t key;
        uint64_t value; /* 0 in a free slot */
};

struct hashmap {
        struct hashmap_entry *slots;
        size_t capacity; /* 0, or a power of two */
        size_t count;
};

/* Returns the value, or 0 if the key is absent. */
uint64_t hashmap_get(const struct hashmap *map, uint64_t key);

/* Adds or replaces. Returns 0 or -ENOMEM; replacing never fails. */
int hashmap_put(struct hashmap *map, uint64_t key, uint64_t value);

void hashmap_remove(struct hashmap *map, uint64_t key);
void hashmap_free(struct hashmap *map);

static inline void *hashmap_get_pointer(const struct hashmap *map, uint64_t key)
{
        return (void *)(uintptr_t)hashmap_get(map, key);
}

static inline void *hashmap_pointer(const struct hashmap_entry *entry)
{
        return (void *)(uintptr_t)entry->value;
}

static inline int hashmap_put_pointer(struct hashmap *map, uint64_t key, void *value)
{
        return hashmap_put(map, key, (uintptr_t)value);
}

static inline uint64_t hashmap_pair(uint32_t high, uint32_t low)
{
        return (uint64_t)high << 32 | low;
}

/* Visits entries in no particular order. The body must not add or remove any. */
#define hashmap_foreach(entry, map)                                                                \
        for (struct hashmap_entry *entry = (map)->slots;                                           \
             entry && entry < (map)->slots + (map)->capacity; entry++)                             \
                if (entry->value)
