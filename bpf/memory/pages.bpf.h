/* Samples the pages that the kernel allocates for the targets' own memory, and reports when each is
 * freed. These programs load only under --memory. */
#pragma once

#include "bpf/memory/moved_pages.bpf.h"

/* For each CPU, how many pages there are to go until the next sample. */
struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(max_entries, 1);
        __type(key, __u32);
        __type(value, __s64);
} pages_to_sample SEC(".maps");

/* A write and a read-ahead say that they are for a file's cache. That saves the walk of their
 * stacks, and on_file_page() takes back the rest. */
static __always_inline bool may_be_own_memory(__u32 flags)
{
        bool is_read_ahead = (flags & (GFP_NORETRY | GFP_NOMEMALLOC)) == GFP_NORETRY;

        return (flags & GFP_USER_PAGE) == GFP_USER_PAGE && !(flags & GFP_WRITE) && !is_read_ahead;
}

/* The gaps are random, since the kernel hands out the same few pages again and again. They are no
 * shorter than a small block, so that one has at most one sample. */
static __always_inline bool is_due_for_sample(__u64 order)
{
        if (order >= PAGE_RUN_ORDER)
                return true;

        __s64 *left = bpf_map_lookup_elem(&pages_to_sample, &(__u32){ 0 });
        if (!left)
                return false;
        if (*left == 0)
                *left = 1 + bpf_get_prandom_u32() % PAGES_PER_SAMPLE;

        *left -= 1 << order;
        if (*left > 0)
                return false;

        *left += PAGES_PER_SAMPLE / 2 + bpf_get_prandom_u32() % (PAGES_PER_SAMPLE + 1);
        return true;
}

/* Gives the event its samples, if the current task is a target and the block is to have any. */
GLOBAL int choose_block(__u64 block, __u64 order, struct memory_event *event)
{
        struct task_struct *task = bpf_get_current_task_btf();

        if (task->flags & PF_KTHREAD && order >= PAGE_RUN_ORDER)
                notice_collapse(block, order);

        /* A task that reclaims or migrates memory allocates for others. */
        if (task->flags & (PF_KTHREAD | PF_MEMALLOC) || !control.enabled || !current_target(task) ||
            current_migration() || !is_due_for_sample(order) || is_past_duration())
                return 0;
        return sample_block(block, order, event);
}

SEC("raw_tp/mm_page_alloc")
int BPF_PROG(on_page_alloc, __u64 block, __u32 order, __u32 flags)
{
        struct memory_event event = { .action = PAGES_TOUCHED };
        if (!block || !may_be_own_memory(flags))
                return 0;

        choose_block(block, order, &event);

        struct task_struct *task = bpf_get_current_task_btf();
        struct task_mark *process = event.size ? process_mark(task) : NULL;
        if (process)
                send_allocation(ctx, task, process, &event);
        return 0;
}

SEC("raw_tp/mm_filemap_add_to_page_cache")
int BPF_PROG(on_file_page, __u64 block)
{
        const struct sampled_page *sample = find_first_sample(block, /* order= */ 0);

        if (!sample || sample->block != block)
                sample = find_first_sample(block, PAGE_RUN_ORDER);
        if (sample && sample->block == block)
                empty_block(block, sample->order, PAGE_CANCELLED, /* destination= */ 0);
        return 0;
}

/* Runs for every block that is freed on the machine, and mostly ends after one lookup. */
SEC("raw_tp/mm_page_free")
int BPF_PROG(on_page_free, __u64 block, __u32 order)
{
        if (!find_first_sample(block, order) || follow_migration(block, order) ||
            follow_collapse(block, order))
                return 0;

        struct task_struct *task = bpf_get_current_task_btf();
        bool is_by_target = !(task->flags & PF_EXITING) && current_target(task);

        empty_block(block, order, is_by_target ? PAGE_FREED : PAGE_LEFT, /* destination= */ 0);
        return 0;
}
