#include "lib/base/radix_sort.h"

enum {
        DIGIT_BITS = 8,
        DIGIT_COUNT = 1 << DIGIT_BITS
};

/* An item's key and index. These are sorted instead of the items, so that each item moves once. */
struct sort_key {
        uint64_t key;
        size_t index;
};

static void sort_by_digit(const struct sort_key *from, struct sort_key *to, size_t count,
                          unsigned shift)
{
        size_t places[DIGIT_COUNT + 1] = { 0 };

        for (size_t i = 0; i < count; i++)
                places[1 + (from[i].key >> shift) % DIGIT_COUNT]++;
        for (size_t digit = 1; digit < DIGIT_COUNT; digit++)
                places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
                to[places[(from[i].key >> shift) % DIGIT_COUNT]++] = from[i];
}

/* Returns whichever of the two arrays ends up sorted. */
static struct sort_key *sort_keys(struct sort_key *keys, struct sort_key *spare, size_t count)
{
        uint64_t varying_bits = 0;

        for (size_t i = 0; i < count; i++)
                varying_bits |= keys[i].key ^ keys[0].key;

        for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
                if ((varying_bits >> shift) % DIGIT_COUNT == 0)
                        continue;

                struct sort_key *sorted = spare;
                sort_by_digit(keys, sorted, count, shift);
                spare = keys;
                keys = sorted;
        }
        return keys;
}

int radix_sort_sized(void *vector, size_t item_size, uint64_t (*key_of)(const void *item),
                     int (*compare_ties)(const void *left, const void *right))
{
        struct any_vector *v = vector;
        size_t count = v->count;
        if (count < 2)
                return 0;

        _cleanup_free_ struct sort_key *keys = calloc(count, 2 * sizeof(*keys));
        _cleanup_free_ char *items = malloc(count * item_size);
        if (!keys || !items)
                return -ENOMEM;

        for (size_t i = 0; i < count; i++)
                keys[i] = (struct sort_key){ key_of(v->items + i * item_size), i };
        const struct sort_key *sorted = sort_keys(keys, keys + count, count);
        for (size_t i = 0; i < count; i++)
                memcpy(items + i * item_size, v->items + sorted[i].index * item_size, item_size);

        for (size_t first = 0, end = 0; compare_ties && first < count; first = end) {
                while (end < count && sorted[end].key == sorted[first].key)
                        end++;
                if (end - first > 1)
                        qsort(items + first * item_size, end - first, item_size, compare_ties);
        }

        free(v->items);
        *v = (struct any_vector){ .items = take_pointer(items), .count = count, .capacity = count };
        return 0;
}
