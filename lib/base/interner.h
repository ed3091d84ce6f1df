/* Numbers distinct byte strings 0, 1, 2... in the order of their first appearance, so that a
 * vector beside it can hold their values. A struct that is a key must have no padding.
 * A zeroed interner is empty and ready to use. */
#pragma once

#include <assert.h>

#include "lib/base/arena.h"
#include "lib/base/hashmap.h"
#include "lib/base/vector.h"

struct interned {
        const char *data; /* followed by a NUL; it never moves */
        size_t size;
};

struct interner {
        struct hashmap by_hash;
        VECTOR(struct interned) keys;
        struct arena arena;
};

/* Returns 1 if the key is new, 0 if it was known, or -ENOMEM. */
int interner_add(struct interner *interner, const void *key, size_t size, uint32_t *index);

bool interner_find(const struct interner *interner, const void *key, size_t size, uint32_t *index);
void interner_free(struct interner *interner);

static inline int interner_add_string(struct interner *interner, const char *text, uint32_t *index)
{
        return interner_add(interner, text, strlen(text), index);
}

static inline const void *interner_key(const struct interner *interner, uint32_t index)
{
        assert(index < interner->keys.count);

        return interner->keys.items[index].data;
}
