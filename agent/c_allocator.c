/* The C library's allocator, and jemalloc's additions to it. */

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "agent/heap_sampler.h"

/* These are C23's and jemalloc's, and no header has them here. */
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);
void *mallocx(size_t size, int flags);
void *rallocx(void *block, size_t size, int flags);
size_t xallocx(void *block, size_t size, size_t extra, int flags);
size_t sallocx(const void *block, int flags);
void dallocx(void *block, int flags);
void sdallocx(void *block, size_t size, int flags);

enum {
        MALLOCX_ALIGNMENT_BITS = 0x3f,
        MALLOCX_ZERO = 0x40,
};

static __attribute__((noinline)) void *malloc_and_sample(size_t size)
{
        heap_begin();
        return heap_sample(real.malloc(size), size);
}

/* This and free() are most of all calls. Their usual path needs no frame, and ends in a jump. */
EXPORTED void *malloc(size_t size)
{
        return heap_passes_over(size) ? real.malloc(size) : malloc_and_sample(size);
}

EXPORTED void *calloc(size_t count, size_t size)
{
        uint64_t begun = heap_begin();
        return heap_allocated(real.calloc(count, size), count * size, begun);
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
        uint64_t begun = heap_begin();
        return heap_allocated(real.memalign(alignment, size), size, begun);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
        uint64_t begun = heap_begin();
        return heap_allocated(real.aligned_alloc(alignment, size), size, begun);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
        uint64_t begun = heap_begin();

        int failure = real.posix_memalign(block, alignment, size);
        if (!failure)
                heap_allocated(*block, size, begun);
        return failure;
}

EXPORTED void *valloc(size_t size)
{
        uint64_t begun = heap_begin();
        return heap_allocated(real.valloc(size), size, begun);
}

EXPORTED void *pvalloc(size_t size)
{
        uint64_t begun = heap_begin();
        return heap_allocated(real.pvalloc(size), size, begun);
}

static __attribute__((noinline)) void report_and_free(void *block)
{
        heap_report_free(block);
        real.free(block);
}

EXPORTED void free(void *block)
{
        if (heap_may_report_free(block))
                report_and_free(block);
        else
                real.free(block);
}

EXPORTED void free_sized(void *block, size_t size __attribute__((unused)))
{
        free(block);
}

EXPORTED void free_aligned_sized(void *block, size_t alignment __attribute__((unused)), size_t size)
{
        free_sized(block, size);
}

/* A resize counts as a free and an allocation, whether or not the block moves. */
static void *resized(void *old, bool was_reported, void *block, size_t size, uint64_t begun)
{
        if (was_reported && !block && size > 0)
                heap_restore(old);
        return heap_allocated(block, size, begun);
}

EXPORTED void *realloc(void *old, size_t size)
{
        uint64_t begun = heap_begin();
        bool was_reported = heap_freeing(old);

        return resized(old, was_reported, real.realloc(old, size), size, begun);
}

EXPORTED void *reallocarray(void *old, size_t count, size_t size)
{
        if (__builtin_mul_overflow(count, size, &size)) {
                errno = ENOMEM;
                return NULL;
        }
        return realloc(old, size);
}

/* Some programs call jemalloc's functions if they can find them. They now always can, so each that
 * takes a block has to work without jemalloc too. */
EXPORTED void *mallocx(size_t size, int flags)
{
        uint64_t begun = heap_begin_optional();
        if (real.mallocx)
                return heap_allocated(real.mallocx(size, flags), size, begun);

        void *block = memalign((size_t)1 << (flags & MALLOCX_ALIGNMENT_BITS), size);
        return block && flags & MALLOCX_ZERO ? memset(block, 0, malloc_usable_size(block)) : block;
}

EXPORTED void *rallocx(void *old, size_t size, int flags)
{
        uint64_t begun = heap_begin_optional();
        if (real.rallocx) {
                bool was_reported = heap_freeing(old);
                return resized(old, was_reported, real.rallocx(old, size, flags), size, begun);
        }

        void *block = mallocx(size, flags);
        if (!block)
                return NULL;

        size_t old_size = malloc_usable_size(old);
        memcpy(block, old, old_size < size ? old_size : size);
        free(old);
        return block;
}

EXPORTED size_t xallocx(void *block, size_t size, size_t extra, int flags)
{
        heap_begin_optional();
        return real.xallocx ? real.xallocx(block, size, extra, flags) : malloc_usable_size(block);
}

EXPORTED size_t sallocx(const void *block, int flags)
{
        heap_begin_optional();
        return real.sallocx ? real.sallocx(block, flags) : malloc_usable_size((void *)block);
}

EXPORTED void dallocx(void *block, int flags)
{
        heap_begin_optional();
        if (!real.dallocx) {
                free(block);
                return;
        }

        heap_freeing(block);
        real.dallocx(block, flags);
}

EXPORTED void sdallocx(void *block, size_t size, int flags)
{
        heap_begin_optional();
        if (!real.sdallocx) {
                free(block);
                return;
        }

        heap_freeing(block);
        real.sdallocx(block, size, flags);
}
