/* C++'s `new` and `delete`. The standard library's call malloc() and free(), but those of jemalloc,
 * tcmalloc and mimalloc do not. An exception passes through here with nothing to undo. */

#include <stdlib.h>

#include "agent/heap_sampler.h"

/* An operator that has no real one is called only where the agent could not withdraw it in time. */
static void *malloc_for_new(size_t size, size_t alignment)
{
        void *block;

        if (alignment <= sizeof(void *))
                return malloc(size ?: 1);
        return posix_memalign(&block, alignment, size ?: 1) == 0 ? block : NULL;
}

/* A failure needs the real operator after all, to call the handler or to throw. */
static new_operator *find_new(const char *name, new_operator *own)
{
        new_operator *found = real_allocator_search(name, own);

        if (!found)
                abort();
        return found;
}

#define DEFINE_NEW(name, is_aligned)                                                               \
        new_operator name;                                                                         \
        EXPORTED void *name(size_t size, uintptr_t second, uintptr_t third)                        \
        {                                                                                          \
                uint64_t begun = heap_begin_optional();                                            \
                if (!real.name)                                                                    \
                        return malloc_for_new(size, is_aligned ? second : 0)                       \
                                       ?: find_new(#name, name)(size, second, third);              \
                return heap_allocated(real.name(size, second, third), size, begun);                \
        }

#define DEFINE_DELETE(name)                                                                        \
        delete_operator name;                                                                      \
        EXPORTED void name(void *block, uintptr_t second, uintptr_t third)                         \
        {                                                                                          \
                heap_begin_optional();                                                             \
                if (!real.name) {                                                                  \
                        free(block);                                                               \
                        return;                                                                    \
                }                                                                                  \
                heap_freeing(block);                                                               \
                real.name(block, second, third);                                                   \
        }

FOR_EACH_NEW(DEFINE_NEW)
FOR_EACH_DELETE(DEFINE_DELETE)
