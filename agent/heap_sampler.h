/* Chooses the allocations to report, and reports their frees.
 *
 * Each thread lays its small blocks end to end, and samples a block if a point falls in it. The
 * points are a random half to one and a half intervals apart, so a small block has at most one,
 * with a probability of its size over the interval. It then stands for one interval of bytes. A
 * block of half an interval or more is always reported, and stands for itself. That needs no
 * floating point, whose flags and traps are the program's. */
#pragma once

#include "agent/real_allocator.h"
#include "agent/sampled_blocks.h"

/* For the functions that the agent takes over. */
#define EXPORTED __attribute__((visibility("default")))

#pragma GCC visibility push(hidden)

struct heap_sampler {
        bool is_ready;
        bool reports_every_free; /* `sampled_blocks` is not used, or is full */
        uint64_t interval;       /* 0 if the heap is not recorded */
        uint64_t smallest_certain;
};

struct heap_thread {
        uint64_t allocations;
        uint64_t bytes_to_point; /* 0 before the first is drawn */
        uint64_t random;
        bool is_in_agent;
};

extern struct heap_sampler heap_sampler;
extern __thread struct heap_thread heap_thread;

/* The slow paths of the functions below. */
void heap_prepare(void);
void heap_prepare_optional(void);
void *heap_sample(void *block, size_t size);
bool heap_report_free(void *block);

/* Comes before the real allocator is called. The result is for heap_allocated(). */
static inline uint64_t heap_begin(void)
{
        if (__builtin_expect(!heap_sampler.is_ready, false))
                heap_prepare();
        return heap_thread.allocations;
}

/* The same, for a function that the real allocator may lack. */
static inline uint64_t heap_begin_optional(void)
{
        if (__builtin_expect(!real.has_sought_optional, false))
                heap_prepare_optional();
        return heap_thread.allocations;
}

/* Accounts for a block that is not to be sampled, or returns false and leaves it to heap_sample().
 * A thread's first block always is left. */
static inline bool heap_passes_over(size_t size)
{
        heap_thread.allocations++;
        if (__builtin_expect(size >= heap_thread.bytes_to_point ||
                                     size >= heap_sampler.smallest_certain,
                             false))
                return false;

        heap_thread.bytes_to_point -= size;
        return true;
}

/* Returns `block`, which may be NULL. If the real function called another of the agent's, as `new`
 * calls malloc(), that one has accounted for the block. */
static inline void *heap_allocated(void *block, size_t size, uint64_t begun)
{
        return heap_thread.allocations != begun || heap_passes_over(size)
                       ? block
                       : heap_sample(block, size);
}

static inline bool heap_may_report_free(const void *block)
{
        return __builtin_expect(heap_sampler.reports_every_free || sampled_blocks_may_have(block),
                                false);
}

/* Comes before the real allocator gets the block, since from then on another thread may have its
 * address. Returns whether it was reported. */
static inline bool heap_freeing(void *block)
{
        return heap_may_report_free(block) && heap_report_free(block);
}

/* Takes back what heap_freeing() has just reported. */
void heap_restore(void *block);

#pragma GCC visibility pop
