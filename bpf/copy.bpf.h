/* Copies what is left of a stack into the ring, for the recorder to finish the walk. */
#pragma once

#include "bpf/ring.bpf.h"
#include "bpf/walk.bpf.h"

static long copy_chunk(__u32 index __attribute__((unused)), struct live_walk **context)
{
        struct live_walk *walk = *context;
        const void *address = (const void *)walk->chunk_address;
        walk->chunk_address += SAMPLER_CHUNK_SIZE;

        /* Copies leave room for samples: a short stack is better than a lost one. */
        if (ring_used_bytes() > settings.ring_size / 4 * 3)
                return true;

        /* The middle of a large frame may never have been touched. */
        char byte;
        if (bpf_probe_read_user(&byte, 1, address) < 0)
                return false;

        struct chunk_message *chunk = ring_reserve_chunk();
        if (!chunk)
                return true;

        chunk->type = MESSAGE_CHUNK;
        chunk->time_ns = walk->message.time_ns;
        chunk->address = (__u64)address + walk->chunk_shift;
        chunk->channel = copy_channel(&walk->message);
        bpf_probe_read_user(chunk->bytes, sizeof(chunk->bytes), address);
        bpf_ringbuf_submit(chunk, BPF_RB_NO_WAKEUP);
        return false;
}

/* The main stack ends at the process's arguments, and a thread's at its thread-local storage.
 * Where neither is near, the stack is a fiber's or a signal handler's, and probably small. */
static __always_inline __u64 bytes_to_stack_top(struct task_struct *task, __u64 from)
{
        const __u64 largest_stack = 64 << 20, usual_fiber = 64 << 10;
        __u64 to_arguments = task->mm->start_stack - from;
        __u64 to_thread_storage = THREAD_POINTER(task) - from;
        __u64 size = to_arguments < to_thread_storage ? to_arguments : to_thread_storage;

        if (size > largest_stack)
                return usual_fiber;
        return size < SAMPLER_COPY_LIMIT ? size : SAMPLER_COPY_LIMIT;
}

/* The outermost signal frame is near the top of the alternate stack, and describes that stack. */
static long search_signal_frame(__u32 index, struct live_walk **context)
{
        struct live_walk *walk = *context;
        __u64 frame = walk->search_address, start, size;
        walk->search_address -= 16;

        if (!unwind_read(&walk->memory, frame + SIGNAL_SLOT_STACK * 8, &start) ||
            start != walk->alternate_start ||
            !unwind_read(&walk->memory, frame + SIGNAL_SLOT_STACK_SIZE * 8, &size) ||
            size != walk->alternate_size)
                return false;

        unwind_read(&walk->memory, frame + unwind_signal_slot(REGISTER_SP) * 8,
                    &walk->state.second.start);
        return true;
}

/* Go runs some code on the thread's stack, with a frame pointer that leads back to the goroutine's.
 * Other code keeps anything in that register, so each record has to lead on to another. */
static long search_frame_records(__u32 index, struct live_walk **context)
{
        const __u64 largest_frame = 16384;
        struct live_walk *walk = *context;
        __u64 record = walk->search_address, sp = walk->state.registers[REGISTER_SP];

        if (!unwind_read(&walk->memory, record, &walk->search_address))
                return true;
        if (record >= sp && record < walk->search_end)
                return false;

        if (walk->search_address - record - 1 < largest_frame)
                walk->state.second.start = record;
        return true;
}

/* The copy of a stack starts with its red zone, at the start of a chunk. */
static __always_inline __u64 start_of_copy(__u64 sp)
{
        const __u64 red_zone = 128;
        return (sp - red_zone) & -(__u64)SAMPLER_CHUNK_SIZE;
}

/* Returns how many bytes it covered: whole chunks, and at most `limit`. */
static __always_inline __u64 copy_range(struct live_walk *walk, __u64 start, __u64 size,
                                        __u64 limit)
{
        __u64 chunks =
                ((size < limit ? size : limit) + SAMPLER_CHUNK_SIZE - 1) / SAMPLER_CHUNK_SIZE;

        walk->chunk_address = start;
        bpf_loop(chunks, copy_chunk, &walk, 0);
        return chunks * SAMPLER_CHUNK_SIZE;
}

/* Sends the current task's stack from where the walk stands, and any second stack that it leads
 * to. */
GLOBAL int copy_stack(struct live_walk *walk)
{
        if (!walk)
                return 0;

        struct task_struct *task = bpf_get_current_task_btf();
        const __u32 largest_signal_frame = 16384, most_records = 32;
        struct second_stack *second = &walk->state.second;
        __u64 sp = walk->state.registers[REGISTER_SP], start = start_of_copy(sp), size;

        walk->memory.window.size = 0;
        walk->alternate_start = task->sas_ss_sp;
        walk->alternate_size = task->sas_ss_size;

        if (sp - walk->alternate_start < walk->alternate_size) {
                size = walk->alternate_start + walk->alternate_size - start;
                walk->search_address = (start + size) & -16ULL;
                bpf_loop(largest_signal_frame / 16, search_signal_frame, &walk, 0);
        } else {
                size = bytes_to_stack_top(task, start);
                walk->search_address = walk->state.registers[REGISTER_FP];
                walk->search_end = start + size;
                bpf_loop(most_records, search_frame_records, &walk, 0);
        }

        walk->chunk_shift = 0;
        size = copy_range(walk, start, size, SAMPLER_COPY_LIMIT);
        if (!second->start)
                return 0;

        second->start = start_of_copy(second->start);
        second->copied_to = start + size;
        walk->chunk_shift = second->copied_to - second->start;
        second->size = copy_range(walk, second->start, bytes_to_stack_top(task, second->start),
                                  SAMPLER_COPY_LIMIT - size);
        return 0;
}
