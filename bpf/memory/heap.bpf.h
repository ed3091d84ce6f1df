/* Listens to the agent's markers. The probes are on the agent's file, so they are hit by whoever
 * has it loaded, for any recording. These programs load only under --heap. */
#pragma once

#include "bpf/memory/memory_ring.bpf.h"
#include "bpf/uprobe_stack.bpf.h"

#ifdef UNWIND_X86_64
#define MARKER_ARGUMENTS(registers)                                                                \
        .key = (registers)->di, .size = (registers)->si, .weight = (registers)->dx
#else
#define MARKER_ARGUMENTS(registers)                                                                \
        .key = (registers)->x[0], .size = (registers)->x[1], .weight = (registers)->x[2]
#endif

SEC("uprobe")
int on_allocation(struct saved_registers *registers)
{
        struct memory_event event = { .action = HEAP_ALLOCATED, MARKER_ARGUMENTS(registers) };
        struct task_struct *task = bpf_get_current_task_btf();
        struct task_mark *process = current_target(task);

        if (!process || !control.enabled || is_past_duration()) {
                keep_stack_on_task(registers);
                return 0;
        }

        send_allocation(registers, task, process, &event);
        return 0;
}

/* For the markers that need no stack. The cookie is the action. */
SEC("uprobe")
int on_marker(struct saved_registers *registers)
{
        struct memory_event event = { MARKER_ARGUMENTS(registers) };

        if (!current_target(bpf_get_current_task_btf())) {
                keep_stack_on_task(registers);
                return 0;
        }

        send_memory_event(bpf_get_attach_cookie(registers), event.key, event.size, event.weight);
        return 0;
}

/* It may run before on_exec() has released a launched command. */
SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_new_heap, struct task_struct *task)
{
        struct task_mark *process = process_mark(task);

        if (process)
                send_memory_event(is_off_limits(process, task) ? HEAP_PROGRAM_ENDED
                                                               : HEAP_PROGRAM_BEGAN,
                                  /* key= */ 0, /* size= */ 0, /* weight= */ 0);
        return 0;
}
