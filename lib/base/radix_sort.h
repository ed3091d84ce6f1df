/* Sorts a long vector by a number, several times faster than vector_sort(). */
#pragma once

#include "lib/base/vector.h"

int radix_sort_sized(void *vector, size_t item_size, uint64_t (*key_of)(const void *item),
                     int (*compare_ties)(const void *left, const void *right));

/* Lowest key first. Items with one key are put in the order of `compare_ties`, or keep theirs if it
 * is NULL. Returns 0, or -ENOMEM with the vector unchanged. */
#define radix_sort(vector, key_of, compare_ties)                                                   \
        radix_sort_sized(vector, sizeof(__typeof__(*(vector)->items)), key_of, compare_ties)
