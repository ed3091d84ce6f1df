#include "client/output/html/packed.h"

#include <zlib.h>

void packed_add(struct packed *list, uint64_t value)
{
        const size_t longest = 10;
        byte_vector *bytes = &list->bytes;

        if (bytes->capacity - bytes->count < longest && vector_reserve(bytes, longest) < 0) {
                list->has_failed = true;
                return;
        }
        for (; value >= 0x80; value >>= 7)
                bytes->items[bytes->count++] = value | 0x80;
        bytes->items[bytes->count++] = value;
}

void packed_add_signed(struct packed *list, int64_t value)
{
        packed_add(list, value >= 0 ? (uint64_t)value << 1 : -(uint64_t)value << 1 | 1);
}

void packed_add_step(struct packed *list, uint64_t value)
{
        packed_add_signed(list, (int64_t)(value - list->previous));
        list->previous = value;
}

static json_t *to_base64(const uint8_t *bytes, size_t size)
{
        static const char digits[] =
                "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
        _cleanup_free_ char *text = malloc(size / 3 * 4 + 4);
        size_t length = 0;
        if (!text)
                return NULL;

        for (size_t start = 0; start < size; start += 3) {
                size_t count = MIN(size - start, 3);
                uint32_t group = 0;

                for (size_t i = 0; i < count; i++)
                        group |= (uint32_t)bytes[start + i] << (16 - 8 * i);
                for (size_t i = 0; i < 4; i++)
                        text[length++] =
                                (char)(i <= count ? digits[group >> (18 - 6 * i) & 0x3f] : '=');
        }
        return json_stringn_nocheck(text, length);
}

json_t *packed_finish(struct packed *list)
{
        uLongf size = compressBound(list->bytes.count);
        _cleanup_free_ uint8_t *deflated = list->has_failed ? NULL : malloc(size);
        bool is_deflated = deflated && compress2(deflated, &size, list->bytes.items,
                                                 list->bytes.count, Z_BEST_SPEED) == Z_OK;

        vector_free(&list->bytes);
        return is_deflated ? to_base64(deflated, size) : NULL;
}
