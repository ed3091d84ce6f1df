#include "lib/base/arena.h"

#include <stdarg.h>
#include <string.h>

enum {
        FIRST_BLOCK_SIZE = 512,
        LARGEST_BLOCK_SIZE = 64 * 1024
};

struct arena_block {
        struct arena_block *older;
        size_t size;
        size_t used;
        char data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
        if (size > SIZE_MAX / 2)
                return NULL;
        size = roundup(size, 8);

        struct arena_block *block = arena->newest;
        if (!block || block->size - block->used < size) {
                size_t usual = block ? MIN(block->size * 2, LARGEST_BLOCK_SIZE) : FIRST_BLOCK_SIZE;
                block = malloc(sizeof(*block) + MAX(size, usual));
                if (!block)
                        return NULL;
                *block = (struct arena_block){ .older = arena->newest, .size = MAX(size, usual) };
                arena->newest = block;
        }

        block->used += size;
        return block->data + block->used - size;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
        char *copy = arena_alloc(arena, size + 1);
        if (!copy)
                return NULL;

        if (size > 0)
                memcpy(copy, data, size);
        copy[size] = '\0';
        return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
        return arena_copy(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
        _cleanup_free_ char *text = NULL;
        va_list arguments;
        va_start(arguments, format);
        int length = vasprintf(&text, format, arguments);
        va_end(arguments);

        return length < 0 ? NULL : arena_copy(arena, text, length);
}

void arena_free(struct arena *arena)
{
        while (arena->newest) {
                struct arena_block *block = arena->newest;
                arena->newest = block->older;
                free(block);
        }
}
