/* Reads the current task's user stack, many words to a call. */
#pragma once

#include "bpf/maps.bpf.h"
#include "lib/unwind/unwind_brief.h"
#include "lib/unwind/unwind_step.h"

enum {
        CACHE_LINE = 64,
        FIRST_WINDOW_SIZE = 1024, /* which holds the whole of many stacks */
};

/* The part of the stack that was read last. A walk goes upwards, so a window begins at the cache
 * line that was wanted. None crosses a page, since the next may not be there. */
struct unwind_memory {
        struct stack_window window;
};

GLOBAL int move_window(struct stack_window *window, __u64 address)
{
        if (!window)
                return false;

        __u64 start = address & -(__u64)CACHE_LINE,
              size = sizeof(window->words) - start % sizeof(window->words);
        if (window->size == 0 && size > FIRST_WINDOW_SIZE)
                size = FIRST_WINDOW_SIZE;

        window->start = start;
        window->size =
                bpf_probe_read_user(window->words, size, (const void *)start) == 0 ? size : 0;
        return window->size;
}

GLOBAL int read_word(struct stack_window *window, __u64 address, __u64 *value)
{
        if (!window || !value || address % 8 != 0 ||
            (address - window->start >= window->size && !move_window(window, address)))
                return false;

        *value = window->words[(address - window->start) / 8 % STACK_WINDOW_WORDS];
        return true;
}

static __always_inline bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value)
{
        return read_word(&memory->window, address, value);
}
