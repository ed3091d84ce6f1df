/* What happened to a target's memory. The order in the ring is the order in which it happened. */
#pragma once

#include <linux/types.h>

enum memory_method {
        MEMORY_PAGES, /* --memory */
        MEMORY_HEAP,  /* --heap */
        MEMORY_METHOD_COUNT
};

enum {
        /* One page in 2^4 is sampled. */
        PAGE_RUN_ORDER = 4,
        PAGES_PER_SAMPLE = 1 << PAGE_RUN_ORDER,
};

enum memory_action {
        PAGES_TOUCHED, /* `size` samples, whose ids run on from `key` */
        PAGE_FREED,
        PAGE_LEFT,      /* freed, but not by a living target: mostly as its process exits */
        PAGE_CANCELLED, /* it turned out to be for a file's cache */

        HEAP_ALLOCATED,
        HEAP_FREED,
        HEAP_NOTICE, /* the value is in `key`, and the enum agent_notice in `size` */
        HEAP_PROGRAM_BEGAN,
        HEAP_PROGRAM_ENDED,
};

/* PAGES_TOUCHED and HEAP_ALLOCATED come with a stack. */
struct memory_event {
        __u64 action;
        __u64 key; /* the id of a sampled page, or the address of a block */
        __u64 size;
        __u64 weight; /* the bytes that a sampled block stands for */
};

/* Events that BPF could not keep or send. */
struct memory_losses {
        __u64 allocations;
        __u64 frees;
};

static inline enum memory_method memory_method_of(__u64 action)
{
        return action < HEAP_ALLOCATED ? MEMORY_PAGES : MEMORY_HEAP;
}

static inline _Bool memory_action_has_stack(__u64 action)
{
        return action == PAGES_TOUCHED || action == HEAP_ALLOCATED;
}
