/* Sends events of memory to the recorder, with or without the current stack. */
#pragma once

#include "bpf/stacks.bpf.h"
#include "bpf/tasks.bpf.h"

enum {
        MOST_CLAIM_TRIES = 64
};

/* These programs can be preempted, so scratch space cannot belong to a CPU. It is claimed. */
struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __type(key, __u32);
        __type(value, struct live_walk);
} memory_walks SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __type(key, __u32);
        __type(value, struct walk_claim);
} walk_claims SEC(".maps");

static __always_inline bool is_past_duration(void)
{
        return settings.duration_ns && control.start_ns &&
               bpf_ktime_get_ns() - control.start_ns > settings.duration_ns;
}

GLOBAL int count_memory_loss(__u64 action, __u64 count)
{
        __u32 cpu = bpf_get_smp_processor_id();
        struct cpu_state *state = bpf_map_lookup_elem(&cpu_states, &cpu);
        if (!state)
                return 0;

        struct memory_losses *losses = &state->memory_losses[memory_method_of(action)];
        __sync_fetch_and_add(
                memory_action_has_stack(action) ? &losses->allocations : &losses->frees, count);
        return 0;
}

/* Frees are reported during a pause too, or what was allocated before it would seem to leak. */
GLOBAL int send_memory_event(__u64 action, __u64 key, __u64 size, __u64 weight)
{
        if (is_past_duration())
                return 0;

        struct memory_message message = {
                .type = MESSAGE_MEMORY,
                .time_ns = bpf_ktime_get_ns(),
                .event = { .action = action, .key = key, .size = size, .weight = weight },
        };
        if (memory_method_of(action) == MEMORY_HEAP || action == PAGES_TOUCHED)
                message.ids = task_ids(bpf_get_current_task_btf());

        if (bpf_ringbuf_output(&ring, &message, sizeof(message),
                               ring_wakeup_flag(/* is_urgent= */ false)) < 0)
                count_memory_loss(action, action == PAGES_TOUCHED ? size : 1);
        return 0;
}

/* Returns the index of a walk, or -1. The exchange is a full barrier, as for `busy`. */
GLOBAL int claim_walk(__u32 cpu)
{
#pragma nounroll
        for (__u32 i = 0; i < MOST_CLAIM_TRIES; i++) {
                /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): it is set before loading */
                __u32 index = (cpu + i) % settings.memory_walk_count;
                struct walk_claim *claim = bpf_map_lookup_elem(&walk_claims, &index);

                if (claim && !claim->is_taken && !__sync_lock_test_and_set(&claim->is_taken, 1))
                        return (int)index;
        }
        return -1;
}

GLOBAL int release_walk(__u32 index)
{
        struct walk_claim *claim = bpf_map_lookup_elem(&walk_claims, &index);

        if (claim)
                __sync_lock_test_and_set(&claim->is_taken, 0);
        return 0;
}

GLOBAL int begin_allocation(struct live_walk *walk, struct task_mark *process, __u32 index)
{
        struct task_struct *task = bpf_get_current_task_btf();
        if (!walk || !process)
                return 0;

        struct sample_message *message = &walk->message;
        __u64 ids = task_ids(task);

        message->time_ns = bpf_ktime_get_ns();
        message->user_depth = message->kernel_depth = 0;
        message->own_channel = settings.cpu_count + index;
        walk->has_scripts = false;

        notice_code_change(process, task, message->time_ns);
        message->key = (struct sample_key){ .generation_ns = process->generation_ns,
                                            .cgroup_id = bpf_get_current_cgroup_id(),
                                            .pid = ids >> 32,
                                            .tid = ids,
                                            .cpu = bpf_get_smp_processor_id() };
        set_names(&message->key, process);
        return 0;
}

/* The last eighth of the ring is kept for frees, since one that is lost looks like a leak. */
GLOBAL int finish_allocation(struct live_walk *walk, const struct memory_event *event)
{
        if (!walk || !event || ring_used_bytes() > settings.ring_size / 8 * 7)
                return false;

        struct sample_message *message = &walk->message;
        bool is_unfinished = message->key.end == STACK_CONTINUES;
        if (is_unfinished)
                copy_stack(walk);

        __u64 words = message->user_depth;
        if (words > UNWIND_MAX_FRAMES)
                return false;

        __builtin_memcpy(&message->frames[words], event, sizeof(*event));
        words += MEMORY_EVENT_WORDS;
        if (is_unfinished)
                bpf_probe_read_kernel(&message->frames[words], sizeof(walk->state), &walk->state);

        return send_with_scripts(walk, MESSAGE_ALLOCATION,
                                 words + (is_unfinished ? UNWIND_STATE_WORDS : 0),
                                 is_unfinished && walk->lacks_rows);
}

/* Sends an event with the stack of the current task, which is a target. */
static __always_inline void send_allocation(void *context, struct task_struct *task,
                                            struct task_mark *process, struct memory_event *event)
{
        __u32 index = claim_walk(bpf_get_smp_processor_id());
        struct live_walk *walk = bpf_map_lookup_elem(&memory_walks, &index);
        if (!walk) {
                send_memory_event(event->action, event->key, event->size, event->weight);
                return;
        }

        /* For a uprobe, the kernel has put the registers back as they were before its trap. */
        begin_allocation(walk, process, index);
        find_user_stack(walk, task, process, /* is_in_kernel= */ event->action == PAGES_TOUCHED,
                        USER_REGISTERS_SAVED);
        if (walk->message.key.user_stack_kind == USER_STACK_CHAIN)
                walk->message.user_depth = append_stack(context, &walk->message, BPF_F_USER_STACK);

        if (!finish_allocation(walk, event))
                count_memory_loss(event->action, event->action == PAGES_TOUCHED ? event->size : 1);
        release_walk(index);
}
