/* Many small allocations that never move and are freed together. A zeroed arena is empty. */
#pragma once

#include "lib/base/cleanup.h"

struct arena {
        struct arena_block *newest;
};

/* Each returns memory that is aligned to 8 bytes, or NULL if there is none. */
void *arena_alloc(struct arena *arena, size_t size);
/* The copy is followed by a NUL. */
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_strdup(struct arena *arena, const char *text);
char *arena_printf(struct arena *arena, const char *format, ...) _printf_(2, 3);

void arena_free(struct arena *arena);
