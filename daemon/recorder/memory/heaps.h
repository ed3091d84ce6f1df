/* The sampled blocks in each process's heap, from their allocation to their free. A block belongs
 * to the process that allocated it: a child's copy is not counted again. */
#pragma once

#include "daemon/recorder/memory/holdings.h"
#include "daemon/recorder/memory/memory_change.h"

enum heap_flow {
        HEAP_FLOW_BYTES,
        HEAP_FLOW_CALLS,
        HEAP_FLOW_SHORT_LIVED,
        HEAP_FLOW_COUNT
};

enum {
        MOST_HEAP_BLOCKS = 3000000,
        RESTORABLE_THREADS = 1024,
};

struct heap_block {
        uint64_t site;
        uint64_t allocated_ns;
        int64_t bytes; /* these two are what the sample stands for */
        int64_t calls;
};

/* Zero it, then set up `holdings`. */
struct heaps {
        struct holdings holdings;
        struct hashmap by_pid;
        size_t block_count;
        uint64_t untracked; /* samples that were beyond a limit, and so are in no level */
        unsigned notes_written;

        /* By TID, the last block that each thread freed. A realloc() that fails takes that back. */
        struct freed_block {
                uint64_t address;
                uint32_t tid;
                struct heap_block block;
        } last_freed[RESTORABLE_THREADS];
};

int heaps_apply(struct heaps *heaps, const struct memory_change *change);

/* Notes the programs that are still running without the agent. */
void heaps_finish(struct heaps *heaps);

void heaps_free(struct heaps *heaps);
