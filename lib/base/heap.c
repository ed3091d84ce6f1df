#include "lib/base/heap.h"

#include <malloc.h>
#include <sys/mman.h>

#include "lib/base/cleanup.h"

enum {
        USUAL_PADDING = 128 << 10,
        LARGEST_IN_HEAP = 16 << 20
};

void heap_prefer_huge_pages(size_t size)
{
        uintptr_t start = roundup((uintptr_t)sbrk(0), getpagesize());

        /* The C library has a tunable for this, but reads it only from the environment. */
        mallopt(M_MMAP_THRESHOLD, (int)MIN(size / 2, LARGEST_IN_HEAP));
        mallopt(M_TRIM_THRESHOLD, (int)(2 * size));
        mallopt(M_TOP_PAD, (int)size);
        void *volatile grower = malloc((size_t)2 * USUAL_PADDING);
        mallopt(M_TOP_PAD, USUAL_PADDING);
        free(grower);

        uintptr_t end = (uintptr_t)sbrk(0);
        if (end > start)
                madvise((void *)start, end - start, MADV_HUGEPAGE);
}
