#include "agent/patcher/caller_ranges.h"

#include <stddef.h>

#include "lib/agent/patch_abi.h"

enum {
        MOST_RANGES = 8192
};

/* A free one ends at 0. So `end` is written last, and cleared first. */
static struct caller_range ranges[MOST_RANGES];
static size_t range_count;

void caller_ranges_add(const struct caller_range *range)
{
        size_t index = 0;

        while (index < range_count && ranges[index].end)
                index++;
        if (index == MOST_RANGES)
                return;

        ranges[index].start = range->start;
        ranges[index].file_offset = range->file_offset;
        ranges[index].module = range->module;
        ranges[index].owner = range->owner;
        __atomic_store_n(&ranges[index].end, range->end, __ATOMIC_RELEASE);
        if (index == range_count)
                __atomic_store_n(&range_count, index + 1, __ATOMIC_RELEASE);
}

void caller_ranges_remove(const void *owner)
{
        for (size_t i = 0; i < range_count; i++)
                if (ranges[i].owner == owner)
                        __atomic_store_n(&ranges[i].end, 0, __ATOMIC_SEQ_CST);
}

struct caller_place caller_ranges_find(uintptr_t return_address)
{
        size_t count = __atomic_load_n(&range_count, __ATOMIC_ACQUIRE);
        uintptr_t address = return_address - 1;

        for (const struct caller_range *range = ranges; range < ranges + count; range++) {
                uintptr_t end = __atomic_load_n(&range->end, __ATOMIC_ACQUIRE);
                if (address >= end || address < range->start)
                        continue;

                struct caller_place place = { range->module,
                                              address - range->start + range->file_offset };

                /* The entry may have gone to another library while it was read. */
                __atomic_thread_fence(__ATOMIC_ACQUIRE);
                if (__atomic_load_n(&range->end, __ATOMIC_RELAXED) == end)
                        return place;
        }
        return (struct caller_place){ .module = NO_MODULE };
}
