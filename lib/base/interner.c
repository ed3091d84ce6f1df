#include "lib/base/interner.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Returns the key's index plus one, or 0 with `*hash` set to where it belongs. Two keys with one
 * hash take consecutive hash values. */
static uint64_t look_up(const struct interner *interner, const void *key, size_t size,
                        uint64_t *hash)
{
        for (*hash = XXH3_64bits(key, size);; ++*hash) {
                uint64_t found = hashmap_get(&interner->by_hash, *hash);
                if (!found)
                        return 0;

                const struct interned *known = &interner->keys.items[found - 1];
                if (known->size == size && (size == 0 || memcmp(known->data, key, size) == 0))
                        return found;
        }
}

bool interner_find(const struct interner *interner, const void *key, size_t size, uint32_t *index)
{
        uint64_t hash;
        uint64_t found = look_up(interner, key, size, &hash);
        if (found)
                *index = found - 1;
        return found;
}

int interner_add(struct interner *interner, const void *key, size_t size, uint32_t *index)
{
        uint64_t hash;
        uint64_t found = look_up(interner, key, size, &hash);
        if (found) {
                *index = found - 1;
                return 0;
        }

        struct interned added = { arena_copy(&interner->arena, key, size), size };
        if (!added.data || vector_push(&interner->keys, added) < 0)
                return -ENOMEM;
        if (hashmap_put(&interner->by_hash, hash, interner->keys.count) < 0) {
                interner->keys.count--;
                return -ENOMEM;
        }

        *index = interner->keys.count - 1;
        return 1;
}

void interner_free(struct interner *interner)
{
        hashmap_free(&interner->by_hash);
        vector_free(&interner->keys);
        arena_free(&interner->arena);
}
