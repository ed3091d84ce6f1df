/* Keeps a uprobe's program safe from preemption. */
#pragma once

#include "bpf/maps.bpf.h"

/* Always empty. */
struct {
        __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
        __uint(max_entries, 1);
        __type(key, __u32);
        __type(value, __u32);
} no_programs SEC(".maps");

/* From Linux 6.13, a function whose frame has 64 bytes or more may get it from per-CPU memory. A
 * uprobe's program can be preempted, and another thread's hit would then overwrite that frame. The
 * kernel leaves a program on the task's stack if it has a tail call, even one that always fails. */
static __always_inline void keep_stack_on_task(void *context)
{
        bpf_tail_call(context, &no_programs, 0);
}
