/* The one way to read binary input that someone else wrote. A read past the end yields zeroes and
 * sets `failed` for good, so a parser may read a whole record and check once. */
#pragma once

#include <string.h>

#include "lib/base/cleanup.h"

struct cursor {
        const uint8_t *position;
        size_t remaining;
        bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
        return (struct cursor){ .position = data, .remaining = size };
}

/* Returns the next `size` bytes, which may be unaligned, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, size_t size)
{
        if (cursor->failed || size > cursor->remaining) {
                cursor->failed = true;
                return NULL;
        }

        const uint8_t *taken = cursor->position;
        if (size > 0)
                cursor->position += size;
        cursor->remaining -= size;
        return taken;
}

static inline bool cursor_read(struct cursor *cursor, void *out, size_t size)
{
        const void *taken = cursor_take(cursor, size);
        if (taken)
                memcpy(out, taken, size);
        else
                memset(out, 0, size);
        return taken;
}

#define cursor_value(cursor, type)                                                                 \
        ({                                                                                         \
                type value_;                                                                       \
                cursor_read(cursor, &value_, sizeof(value_));                                      \
                value_;                                                                            \
        })

/* DWARF's unsigned number of any length. Bits beyond the 64th are dropped. */
static inline uint64_t cursor_uleb128(struct cursor *cursor)
{
        uint64_t value = 0;

        for (unsigned shift = 0;; shift = MIN(shift + 7, 64)) {
                uint8_t byte = cursor_value(cursor, uint8_t);
                value |= shift < 64 ? (uint64_t)(byte & 0x7f) << shift : 0;
                if (!(byte & 0x80))
                        return value;
        }
}

/* Returns the next NUL-terminated string, or "". */
static inline const char *cursor_string(struct cursor *cursor)
{
        size_t length =
                cursor->remaining ? strnlen((const char *)cursor->position, cursor->remaining) : 0;
        return cursor_take(cursor, length + 1) ?: "";
}

static inline bool cursor_has_more(const struct cursor *cursor)
{
        return !cursor->failed && cursor->remaining > 0;
}
