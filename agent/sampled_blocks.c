/* Each bucket is a chain of entries that only ever grows. An entry is emptied when its block is
 * freed, and is then taken by the bucket's next block. */

#include "agent/sampled_blocks.h"

#include <stddef.h>

enum {
        MOST_ENTRIES = 1 << 22
};

struct entry {
        const void *block; /* or NULL */
        uint32_t next;
};

uint8_t sampled_bucket_sizes[1 << SAMPLED_BUCKET_BITS];

/* Pages of these that are never written cost nothing. Entry 0 ends a chain. */
static uint32_t first_entries[1 << SAMPLED_BUCKET_BITS];
static struct entry entries[MOST_ENTRIES];
static uint64_t entries_taken;

/* Finds the bucket's entry that holds `before`, and puts `after` in it. */
static bool replace(uint32_t bucket, const void *before, const void *after)
{
        uint32_t index = __atomic_load_n(&first_entries[bucket], __ATOMIC_ACQUIRE);

        for (; index; index = entries[index].next) {
                const void *expected = before;

                if (__atomic_compare_exchange_n(&entries[index].block, &expected, after,
                                                /* weak= */ false, __ATOMIC_RELAXED,
                                                __ATOMIC_RELAXED))
                        return true;
        }
        return false;
}

static bool prepend(uint32_t bucket, const void *block)
{
        uint64_t index = __atomic_add_fetch(&entries_taken, 1, __ATOMIC_RELAXED);
        if (index >= MOST_ENTRIES)
                return false;

        /* Each failure leaves the chain's present start in `next`. */
        entries[index].block = block;
        while (!__atomic_compare_exchange_n(&first_entries[bucket], &entries[index].next, index,
                                            /* weak= */ true, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
                continue;
        return true;
}

bool sampled_blocks_add(const void *block)
{
        uint32_t bucket = sampled_bucket_of(block);

        /* It is there already if it was freed in a way that the agent does not see. */
        if (replace(bucket, block, block))
                return true;
        if (!replace(bucket, /* before= */ NULL, block) && !prepend(bucket, block))
                return false;

        __atomic_add_fetch(&sampled_bucket_sizes[bucket], 1, __ATOMIC_RELAXED);
        return true;
}

bool sampled_blocks_remove(const void *block)
{
        uint32_t bucket = sampled_bucket_of(block);
        if (!replace(bucket, block, /* after= */ NULL))
                return false;

        __atomic_sub_fetch(&sampled_bucket_sizes[bucket], 1, __ATOMIC_RELAXED);
        return true;
}
