/* A growable array of any type. A zeroed vector is empty and ready to use. */
#pragma once

#include <string.h>

#include "lib/base/cleanup.h"

#define VECTOR(type)                                                                               \
        struct {                                                                                   \
                type *items;                                                                       \
                size_t count;                                                                      \
                size_t capacity;                                                                   \
        }

typedef VECTOR(uint8_t) byte_vector;
typedef VECTOR(uint32_t) u32_vector;
typedef VECTOR(uint64_t) u64_vector;
typedef VECTOR(const char *) string_vector;

/* Vectors of every type share this layout, and are accessed through it. */
struct __attribute__((may_alias)) any_vector {
        char *items;
        size_t count;
        size_t capacity;
};

/* The functions behind the macros. `vector` points to any VECTOR(). NULL `items` appends zeroes. */
int vector_reserve_sized(void *vector, size_t extra, size_t item_size);
int vector_append_sized(void *vector, const void *items, size_t count, size_t item_size);
void vector_free(void *vector);

/* Inline, so that the copy is of a known size. */
static inline int vector_push_sized(void *vector, const void *item, size_t item_size)
{
        struct any_vector *v = vector;
        if (v->count >= v->capacity)
                return vector_append_sized(v, item, 1, item_size);

        memcpy(v->items + v->count++ * item_size, item, item_size);
        return 0;
}

#define _cleanup_vector_ _cleanup_(vector_free)

/* Each of these returns 0, or -ENOMEM with the vector unchanged. Growth moves the items. */
#define vector_reserve(vector, extra)                                                              \
        vector_reserve_sized(vector, extra, sizeof(__typeof__(*(vector)->items)))

#define vector_append(vector, from, count)                                                         \
        vector_append_sized(vector, from, count, sizeof(__typeof__(*(vector)->items)))

#define vector_push(vector, ...)                                                                   \
        ({                                                                                         \
                __typeof__(*(vector)->items) item_ = __VA_ARGS__;                                  \
                vector_push_sized(vector, &item_, sizeof(__typeof__(item_)));                      \
        })

/* Grows the vector with zeroed items until it has at least `wanted`. */
#define vector_extend_to(vector, wanted)                                                           \
        vector_append(vector, NULL, (wanted) > (vector)->count ? (wanted) - (vector)->count : 0)

#define vector_last(vector) (&(vector)->items[(vector)->count - 1])

#define vector_foreach(item, vector)                                                               \
        for (__typeof__(*(vector)->items) *item = (vector)->items;                                 \
             item && item < (vector)->items + (vector)->count; item++)

/* Removes every item that equals `value`, and keeps the order of the rest. */
#define vector_remove_value(vector, value)                                                         \
        do {                                                                                       \
                size_t kept_ = 0;                                                                  \
                for (size_t i_ = 0; i_ < (vector)->count; i_++)                                    \
                        if ((vector)->items[i_] != (value))                                        \
                                (vector)->items[kept_++] = (vector)->items[i_];                    \
                (vector)->count = kept_;                                                           \
        } while (0)

#define vector_sort(vector, compare)                                                               \
        do {                                                                                       \
                if ((vector)->count > 1)                                                           \
                        qsort((vector)->items, (vector)->count,                                    \
                              sizeof(__typeof__(*(vector)->items)), compare);                      \
        } while (0)

/* In a vector that is sorted by `field`, the number of items whose field is at most `value`. */
#define vector_count_up_to(vector, field, value)                                                   \
        ({                                                                                         \
                size_t low_ = 0, high_ = (vector)->count;                                          \
                while (low_ < high_) {                                                             \
                        size_t middle_ = low_ + (high_ - low_) / 2;                                \
                        if ((vector)->items[middle_].field <= (value))                             \
                                low_ = middle_ + 1;                                                \
                        else                                                                       \
                                high_ = middle_;                                                   \
                }                                                                                  \
                low_;                                                                              \
        })

/* -1, 0 or 1, for the comparison functions of vector_sort(). */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline bool u32_vector_has(const u32_vector *vector, uint32_t value)
{
        vector_foreach(item, vector)
                if (*item == value)
                        return true;
        return false;
}
