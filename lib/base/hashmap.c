#include "lib/base/hashmap.h"

/* Open addressing with linear probing. A key's search starts at its home slot. */
static size_t home_slot(const struct hashmap *map, uint64_t key)
{
        /* Keys are often small or share their low bits, so every bit has to reach the index. */
        key = (key ^ key >> 32) * 0x9e3779b97f4a7c15;
        key = (key ^ key >> 29) * 0xbf58476d1ce4e5b9;
        return (key >> 32) & (map->capacity - 1);
}

/* The slot that holds `key`, or the free one where it belongs. */
static struct hashmap_entry *probe(const struct hashmap *map, uint64_t key)
{
        size_t i = home_slot(map, key);
        while (map->slots[i].value && map->slots[i].key != key)
                i = (i + 1) & (map->capacity - 1);
        return &map->slots[i];
}

static int grow(struct hashmap *map)
{
        struct hashmap larger = { .capacity = MAX(map->capacity * 2, 8), .count = map->count };
        larger.slots = calloc(larger.capacity, sizeof(*larger.slots));
        if (!larger.slots)
                return -ENOMEM;

        hashmap_foreach(entry, map)
                *probe(&larger, entry->key) = *entry;
        free(map->slots);
        *map = larger;
        return 0;
}

uint64_t hashmap_get(const struct hashmap *map, uint64_t key)
{
        return map->count ? probe(map, key)->value : 0;
}

int hashmap_put(struct hashmap *map, uint64_t key, uint64_t value)
{
        if (map->count * 4 >= map->capacity * 3 && !hashmap_get(map, key)) {
                int r = grow(map);
                if (r < 0)
                        return r;
        }

        struct hashmap_entry *slot = probe(map, key);
        map->count += !slot->value;
        *slot = (struct hashmap_entry){ key, value };
        return 0;
}

void hashmap_remove(struct hashmap *map, uint64_t key)
{
        if (!hashmap_get(map, key))
                return;

        /* Later entries of the run move back over the hole, so there are no tombstones. */
        size_t mask = map->capacity - 1;
        size_t hole = probe(map, key) - map->slots;
        for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
                size_t displacement = (i - home_slot(map, map->slots[i].key)) & mask;
                if (displacement >= ((i - hole) & mask)) {
                        map->slots[hole] = map->slots[i];
                        hole = i;
                }
        }
        map->slots[hole].value = 0;
        map->count--;
}

void hashmap_free(struct hashmap *map)
{
        free(map->slots);
        *map = (struct hashmap){ 0 };
}
