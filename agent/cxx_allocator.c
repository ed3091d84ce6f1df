/* C++'s `new` and `delete`. The standard library's call malloc() and free(), but those of jemalloc,
 * tcmalloc and mimalloc do not. An exception passes through here with nothing to undo. */

#include <stdlib.h>

#include "agent/heap_sampler.h"

/* For C++ that a C program has loaded by dlopen(), as Python and R do, where there was no real
 * operator at the start. Only a failure needs one, to call the handler or to throw. */
static void *new_by_malloc(const char *name, bool is_aligned, size_t size, uintptr_t second,
                           uintptr_t third)
{
        void *block = NULL;

        if (!is_aligned || second <= sizeof(void *))
                block = malloc(size ?: 1);
        else if (posix_memalign(&block, second, size ?: 1) != 0)
                block = NULL;
        if (block)
                return block;

        new_operator *real_new = real_allocator_search(name);
        if (!real_new)
                abort();
        return real_new(size, second, third);
}

#define DEFINE_NEW(name, is_aligned)                                                               \
        new_operator name;                                                                         \
        EXPORTED void *name(size_t size, uintptr_t second, uintptr_t third)                        \
        {                                                                                          \
                uint64_t begun = heap_begin();                                                     \
                if (!real.name)                                                                    \
                        return new_by_malloc(#name, is_aligned, size, second, third);              \
                return heap_allocated(real.name(size, second, third), size, begun);                \
        }

#define DEFINE_DELETE(name)                                                                        \
        delete_operator name;                                                                      \
        EXPORTED void name(void *block, uintptr_t second, uintptr_t third)                         \
        {                                                                                          \
                heap_freeing(block);                                                               \
                if (real.name)                                                                     \
                        real.name(block, second, third);                                           \
                else                                                                               \
                        real.free(block);                                                          \
        }

FOR_EACH_NEW(DEFINE_NEW)
FOR_EACH_DELETE(DEFINE_DELETE)
