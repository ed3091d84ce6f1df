/* Finds the current task's stack, in the way that the recording asks for, and sends it. */
#pragma once

#include "bpf/copy.bpf.h"
#include "bpf/registers.bpf.h"

static __always_inline bool is_kernel_address(__u64 address)
{
        return (__s64)address < 0;
}

/* Sends the message with `words` of its frames. The recorder is woken only when it has to be. */
GLOBAL int send(struct sample_message *message, __u64 type, __u64 words, bool is_urgent)
{
        if (!message || words > sizeof(message->frames) / sizeof(__u64))
                return false;

        bool is_filling = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > settings.ring_size / 8;
        message->type = type;
        return bpf_ringbuf_output(
                       &ring, message,
                       __builtin_offsetof(struct sample_message, frames) + words * sizeof(__u64),
                       is_urgent || is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0;
}

/* Has the kernel put a stack after the user frames so far, and returns its depth. */
static __always_inline __u32 append_stack(void *context, struct sample_message *message,
                                          __u64 flags)
{
        __u64 used = message->user_depth;
        if (used > UNWIND_MAX_FRAMES)
                return 0;

        long size = bpf_get_stack(context, &message->frames[used],
                                  SAMPLER_CHAIN_DEPTH * sizeof(__u64), flags);
        return size > 0 ? size / sizeof(__u64) : 0;
}

static __always_inline void find_user_stack(struct walk *walk, struct task_struct *task, __u64 pc)
{
        struct sample_key *key = &walk->message.key;

        if (settings.walk == SAMPLER_WALK_NONE) {
                key->user_stack_kind = USER_STACK_LEAF;
                key->stack = pc;
                key->end = STACK_NOT_WALKED;
        } else if (task->flags & (PF_KTHREAD | PF_IO_WORKER)) {
                key->end = STACK_WHOLE;
        } else if (!task->mm ||
                   (is_kernel_address(pc) && BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))) {
                /* The saved registers belong to an address space that is gone, or going. */
                key->end = STACK_EXEC_OR_EXIT;
        } else if (settings.walk == SAMPLER_WALK_FRAME_POINTERS || !walk_begin(walk, task)) {
                key->user_stack_kind = USER_STACK_CHAIN;
                key->end = STACK_FRAME_POINTERS;
        } else {
                walk->lacks_rows = false;
                walk->state.follows_breakpoint = !leave_stepped_copy(walk, task) &&
                                                 is_kernel_address(pc) && follows_breakpoint(walk);
                if (settings.walk == SAMPLER_WALK_ROWS && !walk->state.follows_breakpoint)
                        walk_with_rows(walk);
                key->user_stack_kind = USER_STACK_WALKED;
        }
}
