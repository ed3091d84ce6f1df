/* What can be learnt of a chosen process only as it ends. */
#pragma once

#include "bpf/memory/memory_ring.bpf.h"

/* Only a process's parent learns its status otherwise, and the recording may be over by then. A
 * thread that ends alone finds 0 here. */
static __always_inline void save_wait_status(struct task_struct *task, struct task_mark *process)
{
        __u32 status = task->signal->group_exit_code;

        if (status && process->run_id)
                wait_statuses[opaque(process->run_id) % SAMPLER_RUN_SLOTS] = status;
}

/* As the last thread ends, the kernel brings this up to date for getrusage(). */
static __always_inline void save_peak_rss(struct task_struct *task)
{
        __u32 cpu = bpf_get_smp_processor_id();
        struct cpu_state *state = bpf_map_lookup_elem(&cpu_states, &cpu);
        __u64 pages = task->signal->maxrss;

        if (state && pages > state->peak_rss_pages)
                state->peak_rss_pages = pages;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_thread_end, struct task_struct *task)
{
        struct task_mark *process = process_mark(task);
        if (!process)
                return 0;

        save_wait_status(task, process);
        if (task->signal->live.counter > 0 || process->waits_for_exec)
                return 0;

        if (!is_off_limits(process, task))
                save_peak_rss(task);
        if (settings.samples_heap)
                send_memory_event(HEAP_PROGRAM_ENDED, /* key= */ 0, /* size= */ 0, /* weight= */ 0);
        return 0;
}
