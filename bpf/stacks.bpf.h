/* Finds the current task's stack, in the way that the recording asks for. */
#pragma once

#include "bpf/copy.bpf.h"
#include "bpf/registers.bpf.h"
#include "bpf/runtimes/scripts.bpf.h"

static __always_inline bool is_kernel_address(__u64 address)
{
        return (__s64)address < 0;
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

/* Sets the key's kind of user stack and its end. Our own walk leaves its frames in the message,
 * but a chain of frame pointers is left for the caller to ask of the kernel. */
static __always_inline void find_user_stack(struct live_walk *walk, struct task_struct *task,
                                            struct task_mark *process, bool is_in_kernel,
                                            enum user_registers where)
{
        struct sample_key *key = &walk->message.key;

        if (task->flags & PF_KERNEL_ONLY) {
                key->end = STACK_WHOLE;
        } else if (!task->mm || (is_in_kernel && BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))) {
                /* The saved registers belong to an address space that is gone, or going. */
                key->end = STACK_EXEC_OR_EXIT;
        } else if (where != USER_REGISTERS_UNKNOWN &&
                   settings.walk != SAMPLER_WALK_FRAME_POINTERS && walk_begin(walk, task, where)) {
                walk->lacks_rows = false;
                walk->state.follows_breakpoint =
                        !leave_stepped_copy(walk, task) && is_in_kernel && follows_breakpoint(walk);
                if (settings.reads_scripts)
                        walk_scripts(walk, process);
                if (settings.walk == SAMPLER_WALK_ROWS && !walk->state.follows_breakpoint)
                        walk_with_rows(walk);
                key->user_stack_kind = USER_STACK_WALKED;
        } else if (where == USER_REGISTERS_SAVED) {
                key->user_stack_kind = USER_STACK_CHAIN;
                key->end = STACK_FRAME_POINTERS;
        } else {
                /* The kernel's walker would start from the stale registers. */
                key->end = STACK_KERNEL_ENTRY;
        }
}
