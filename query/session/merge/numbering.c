#include "query/session/merge/numbering.h"

static struct numbered_key *find_slot(const struct key_numbering *numbering, uint64_t key,
                                      uint32_t hash)
{
        size_t mask = numbering->capacity - 1, i = hash & mask;

        while (numbering->slots[i].number && numbering->slots[i].key != key)
                i = (i + 1) & mask;
        return &numbering->slots[i];
}

static bool grow(struct key_numbering *numbering)
{
        struct key_numbering larger = { .capacity = MAX(numbering->capacity * 2, 64),
                                        .count = numbering->count };
        if (numbering->count >= INT32_MAX ||
            !(larger.slots = calloc(larger.capacity, sizeof(*larger.slots))))
                return false;

        for (size_t i = 0; i < numbering->capacity; i++)
                if (numbering->slots[i].number)
                        *find_slot(&larger, numbering->slots[i].key, numbering->slots[i].hash) =
                                numbering->slots[i];
        free(numbering->slots);
        *numbering = larger;
        return true;
}

uint32_t numbering_add(struct key_numbering *numbering, uint64_t key, uint32_t hash)
{
        if (numbering->count * 2 >= numbering->capacity && !grow(numbering))
                return 0;

        struct numbered_key *slot = find_slot(numbering, key, hash);
        if (!slot->number)
                *slot = (struct numbered_key){ key, hash, ++numbering->count };
        return slot->number;
}

void numbering_free(struct key_numbering *numbering)
{
        free(numbering->slots);
        *numbering = (struct key_numbering){ 0 };
}
