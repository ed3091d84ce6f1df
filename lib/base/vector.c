#include "lib/base/vector.h"

int vector_reserve_sized(void *vector, size_t extra, size_t item_size)
{
        struct any_vector *v = vector;
        size_t needed;
        if (__builtin_add_overflow(v->count, extra, &needed))
                return -ENOMEM;
        if (needed <= v->capacity)
                return 0;

        size_t capacity = MAX(needed, MAX(v->capacity * 2, 4));
        char *items = reallocarray(v->items, capacity, item_size);
        if (!items)
                return -ENOMEM;

        v->items = items;
        v->capacity = capacity;
        return 0;
}

int vector_append_sized(void *vector, const void *items, size_t count, size_t item_size)
{
        struct any_vector *v = vector;
        if (count == 0)
                return 0;

        int r = vector_reserve_sized(v, count, item_size);
        if (r < 0)
                return r;

        char *end = v->items + v->count * item_size;
        if (items)
                memcpy(end, items, count * item_size);
        else
                memset(end, 0, count * item_size);
        v->count += count;
        return 0;
}

void vector_free(void *vector)
{
        struct any_vector *v = vector;
        free(v->items);
        *v = (struct any_vector){ 0 };
}
