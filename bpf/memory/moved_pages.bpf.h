/* Follows a sample when the kernel copies its page and frees the original: to compact memory, to
 * balance NUMA nodes, or to make a huge page. These programs load only under --memory.
 *
 * No tracepoint names both pages of a migration. But the copy keeps the original's mapping and
 * index, and is put on an LRU list just before the original is freed, or in a batch soon after. */
#pragma once

#include "bpf/memory/sampled_pages.bpf.h"

struct migration {
        __u64 depth; /* a migration can need memory, and so start another */
        __u64 last_listed;
};

/* By the TID of the task that carries it out. */
struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(max_entries, 1024);
        __type(key, __u32);
        __type(value, struct migration);
} migrations SEC(".maps");

/* By their contents, the ids of the samples whose copy has not been listed yet. */
struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(max_entries, 4096);
        __type(key, __u64);
        __type(value, __u64);
} samples_in_transit SEC(".maps");

/* The entries of those two maps. Every page on the machine is listed, so that has to be quick. */
__s64 unfinished_moves;

/* The huge page that khugepaged is filling. The machine has one such thread. */
struct {
        __u64 tid;
        __u64 block;
        __u64 order;
        __u64 samples;
} collapse;

static __always_inline __u32 current_tid(void)
{
        return bpf_get_current_pid_tgid();
}

/* A page of shared memory has lost its mapping by the time that it is freed. */
static __always_inline __u64 contents_of(__u64 block)
{
        const struct folio *folio = (const struct folio *)block;
        __u64 mapping = (__u64)BPF_CORE_READ(folio, mapping);

        return mix(mapping & PAGE_MAPPING_ANON ? mapping : 1, BPF_CORE_READ(folio, index));
}

SEC("raw_tp/mm_migrate_pages_start")
int on_migration_start(void *context)
{
        __u32 tid = current_tid();
        struct migration *outer = bpf_map_lookup_elem(&migrations, &tid);

        if (outer)
                outer->depth++;
        else if (bpf_map_update_elem(&migrations, &tid, &(struct migration){ 0 }, BPF_ANY) == 0)
                __sync_fetch_and_add(&unfinished_moves, 1);
        return 0;
}

SEC("raw_tp/mm_migrate_pages")
int on_migration_end(void *context)
{
        __u32 tid = current_tid();
        struct migration *migration = bpf_map_lookup_elem(&migrations, &tid);

        if (migration && migration->depth > 0)
                migration->depth--;
        else if (migration && bpf_map_delete_elem(&migrations, &tid) == 0)
                __sync_fetch_and_add(&unfinished_moves, -1);
        return 0;
}

static __always_inline struct migration *current_migration(void)
{
        return unfinished_moves ? bpf_map_lookup_elem(&migrations, &(__u32){ current_tid() })
                                : NULL;
}

SEC("raw_tp/mm_lru_insertion")
int BPF_PROG(on_page_listed, __u64 block)
{
        if (!unfinished_moves)
                return 0;

        struct migration *migration = current_migration();
        if (migration)
                migration->last_listed = block;

        __u64 contents = contents_of(block);
        const __u64 *in_transit = bpf_map_lookup_elem(&samples_in_transit, &contents);
        __u64 id = in_transit ? *in_transit : 0;

        if (id && bpf_map_delete_elem(&samples_in_transit, &contents) == 0) {
                __sync_fetch_and_add(&unfinished_moves, -1);
                move_sample(id, block);
        }
        return 0;
}

/* For a sampled block that is being freed. Returns false if it has not been migrated. */
static __always_inline bool follow_migration(__u64 block, __u64 order)
{
        const struct migration *migration = current_migration();
        if (!migration)
                return false;

        __u64 contents = contents_of(block), copy = migration->last_listed;
        if (copy && copy != block && contents_of(copy) == contents) {
                empty_block(block, order, PAGE_FREED, copy);
                return true;
        }

        /* A large copy is listed at once. */
        __u64 id = order < PAGE_RUN_ORDER ? take_sampled_page(block) : 0;
        if (id && bpf_map_update_elem(&samples_in_transit, &contents, &id, BPF_NOEXIST) == 0)
                __sync_fetch_and_add(&unfinished_moves, 1);
        else if (id)
                report_page(PAGE_FREED, id);
        return id;
}

/* For a large block that a kernel thread has allocated. */
static __always_inline void notice_collapse(__u64 block, __u64 order)
{
        char name[SAMPLER_NAME_SIZE];

        bpf_get_current_comm(name, sizeof(name));
        if (bpf_strncmp(name, sizeof(name), "khugepaged") != 0)
                return;

        collapse.block = block;
        collapse.order = order;
        collapse.samples = 0;
        collapse.tid = current_tid();
}

SEC("raw_tp/mm_collapse_huge_page")
int on_collapse_end(void *context)
{
        if (collapse.tid == current_tid())
                collapse.tid = 0;
        return 0;
}

/* For a sampled block that is being freed. Returns false unless it has gone into a huge page. */
static __always_inline bool follow_collapse(__u64 block, __u64 order)
{
        if (!collapse.tid || collapse.tid != current_tid())
                return false;

        __u64 room = samples_of_block(collapse.order) - collapse.samples;
        for (__u64 i = 0; i < PAGES_PER_SAMPLE && i < samples_of_block(order) && i < room; i++) {
                __u64 id = take_sampled_page(page_of_sample(block, order, i));
                if (id)
                        move_sample(id, page_of_sample(collapse.block, collapse.order,
                                                       collapse.samples++));
        }
        return room >= samples_of_block(order);
}
