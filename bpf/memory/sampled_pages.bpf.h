/* The pages that are sampled and still in use, by the address of their `struct page`.
 *
 * The kernel hands out blocks of 2^order pages. A small block is sampled by its first page. A large
 * one has a sample for each run of PAGES_PER_SAMPLE pages, so it can be split and freed in parts.
 */
#pragma once

#include "bpf/memory/memory_ring.bpf.h"

struct sampled_page {
        __u64 id;
        __u64 block; /* its first page, as it was allocated; 0 once the contents have moved */
        __u64 order;
};

struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(map_flags, BPF_F_NO_PREALLOC);
        __type(key, __u64);
        __type(value, struct sampled_page);
} sampled_pages SEC(".maps");

__u64 last_page_id;

static __always_inline __u64 samples_of_block(__u64 order)
{
        return order < PAGE_RUN_ORDER ? 1 : 1ULL << (order - PAGE_RUN_ORDER);
}

/* The place in a run varies, since a program may keep the same page of every run. */
static __always_inline __u64 page_of_sample(__u64 block, __u64 order, __u64 index)
{
        const __u64 stride = bpf_core_type_size(struct page);
        __u64 run = block + index * PAGES_PER_SAMPLE * stride;

        return order < PAGE_RUN_ORDER ? block
                                      : run + (scramble(run) >> (64 - PAGE_RUN_ORDER)) * stride;
}

static __always_inline struct sampled_page *find_first_sample(__u64 block, __u64 order)
{
        return bpf_map_lookup_elem(&sampled_pages, &(__u64){ page_of_sample(block, order, 0) });
}

/* Returns the id that the page had, or 0. */
GLOBAL __u64 take_sampled_page(__u64 page)
{
        const struct sampled_page *sample = bpf_map_lookup_elem(&sampled_pages, &page);
        __u64 id = sample ? sample->id : 0;

        return id && bpf_map_delete_elem(&sampled_pages, &page) == 0 ? id : 0;
}

static __always_inline void report_page(enum memory_action action, __u64 id)
{
        send_memory_event(action, id, /* size= */ 0, /* weight= */ 0);
}

/* Returns false if the map has no room. */
GLOBAL int put_sampled_page(__u64 page, __u64 id, __u64 block, __u64 order)
{
        struct sampled_page sample = { .id = id, .block = block, .order = order };

        /* The kernel skips a program that would interrupt itself, so a free may have been missed.
         */
        __u64 stale_id = take_sampled_page(page);
        if (stale_id)
                report_page(PAGE_FREED, stale_id);

        return bpf_map_update_elem(&sampled_pages, &page, &sample, BPF_ANY) == 0;
}

/* For a sample whose contents are now in another page. */
static __always_inline void move_sample(__u64 id, __u64 page)
{
        if (!put_sampled_page(page, id, /* block= */ 0, /* order= */ 0))
                report_page(PAGE_FREED, id);
}

struct block_visit {
        __u64 block;
        __u64 order;
        __u64 next_id;     /* to add samples */
        __u64 destination; /* the block that they move to, or 0 to release them */
        __u64 action;
};

static long add_sample(__u32 index, struct block_visit *visit)
{
        if (!put_sampled_page(page_of_sample(visit->block, visit->order, index), visit->next_id,
                              visit->block, visit->order))
                return true;

        visit->next_id++;
        return false;
}

/* Gives the event the ids of the block's samples. */
GLOBAL int sample_block(__u64 block, __u64 order, struct memory_event *event)
{
        __u64 count = samples_of_block(order);
        if (!event)
                return 0;

        event->key = __sync_fetch_and_add(&last_page_id, count) + 1;

        struct block_visit visit = { .block = block, .order = order, .next_id = event->key };
        bpf_loop(count, add_sample, &visit, 0);

        event->size = visit.next_id - event->key;
        if (event->size < count)
                count_memory_loss(PAGES_TOUCHED, count - event->size);
        return 0;
}

static long remove_sample(__u32 index, struct block_visit *visit)
{
        __u64 id = take_sampled_page(page_of_sample(visit->block, visit->order, index));

        if (id && visit->destination)
                move_sample(id, page_of_sample(visit->destination, visit->order, index));
        else if (id)
                report_page(visit->action, id);
        return false;
}

/* Reports each of the block's samples with `action`, or moves it if there is a destination. */
GLOBAL int empty_block(__u64 block, __u64 order, __u64 action, __u64 destination)
{
        struct block_visit visit = {
                .block = block, .order = order, .destination = destination, .action = action
        };

        bpf_loop(samples_of_block(order), remove_sample, &visit, 0);
        return 0;
}
