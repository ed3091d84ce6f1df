/* Follows the targets' threads on and off the CPUs. These programs load only under --threads. */
#pragma once

#include "bpf/stacks.bpf.h"
#include "bpf/tasks.bpf.h"
#include "bpf/waited_file.bpf.h"

struct schedule_scratch {
        struct live_walk walk;
        struct schedule_event event;
        struct file_scratch files;
        __u64 address; /* a pointer that is read back from here is a number to the verifier */
};

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __type(key, __u32);
        __type(value, struct schedule_scratch);
} schedule_scratches SEC(".maps");

static __always_inline struct task_mark *thread_mark(struct task_struct *task)
{
        return bpf_task_storage_get(&marks, task, NULL, 0);
}

static __always_inline struct schedule_scratch *find_scratch(__u32 slot)
{
        __u32 index = bpf_get_smp_processor_id() * SCRATCH_COUNT + slot;

        return bpf_map_lookup_elem(&schedule_scratches, &index);
}

static __always_inline struct schedule_scratch *
begin_event(__u32 slot, const struct task_mark *thread, enum schedule_step step)
{
        struct schedule_scratch *scratch = find_scratch(slot);
        if (!scratch)
                return NULL;

        struct sample_message *message = &scratch->walk.message;
        message->time_ns = bpf_ktime_get_ns();
        message->user_depth = message->kernel_depth = 0;
        scratch->walk.has_scripts = false;
        message->key =
                (struct sample_key){ .cpu = bpf_get_smp_processor_id(), .end = STACK_NOT_WALKED };
        scratch->event = (struct schedule_event){ .pid = thread->ids >> 32,
                                                  .tid = thread->ids,
                                                  .step = step };
        return scratch;
}

/* A step that may be a thread's last can use all of the ring: no later step would report that it
 * was lost. */
GLOBAL int send_event(struct schedule_scratch *scratch, struct task_mark *thread)
{
        if (!scratch || !thread)
                return false;

        struct sample_message *message = &scratch->walk.message;
        __u64 used = message->user_depth;
        if (used > UNWIND_MAX_FRAMES)
                return false;

        /* A wake-up can race with the thread's leaving the CPU, so it does not clear the flag. */
        bool reports_loss = thread->has_lost_step && scratch->event.step != SCHEDULE_WAKE;
        scratch->event.flags |= reports_loss ? SCHEDULE_AFTER_LOSS : 0;
        __builtin_memcpy(&message->frames[used], &scratch->event, sizeof(scratch->event));

        __u64 words = used + SCHEDULE_EVENT_WORDS;
        bool is_unfinished = message->key.end == STACK_CONTINUES;
        if (is_unfinished)
                bpf_probe_read_kernel(&message->frames[words], sizeof(scratch->walk.state),
                                      &scratch->walk.state);

        bool may_be_last =
                scratch->event.step == SCHEDULE_END || scratch->event.flags & SCHEDULE_IS_SNAPSHOT;
        if ((may_be_last || ring_has_room_for_steps()) &&
            send_with_scripts(&scratch->walk, MESSAGE_SCHEDULE,
                              words + (is_unfinished ? UNWIND_STATE_WORDS : 0),
                              is_unfinished && scratch->walk.lacks_rows)) {
                if (reports_loss)
                        thread->has_lost_step = false;
                return true;
        }

        __u32 cpu = message->key.cpu;
        struct cpu_state *state = bpf_map_lookup_elem(&cpu_states, &cpu);
        if (state)
                state->lost_steps++;
        thread->has_lost_step = true;
        return false;
}

static __always_inline void set_ids(struct sample_key *key, __u64 ids)
{
        key->pid = ids >> 32;
        key->tid = ids;
}

static __always_inline void add_stack(void *context, struct live_walk *walk,
                                      struct task_struct *task, struct task_mark *process)
{
        struct sample_key *key = &walk->message.key;
        struct cpu_state *state = bpf_map_lookup_elem(&cpu_states, &key->cpu);
        if (!state || settings.walk == SAMPLER_WALK_NONE)
                return;

        notice_code_change(process, task, walk->message.time_ns);
        key->generation_ns = process->generation_ns;
        key->end = STACK_CONTINUES;

        __sync_lock_test_and_set(&state->busy_switching, 1);
        find_user_stack(walk, task, process, /* is_in_kernel= */ true, USER_REGISTERS_SAVED);
        __sync_lock_test_and_set(&state->busy_switching, 0);

        if (key->user_stack_kind == USER_STACK_CHAIN)
                walk->message.user_depth = append_stack(context, &walk->message, BPF_F_USER_STACK);
        if (key->end == STACK_CONTINUES)
                copy_stack(walk);
}

/* Returns the number of the system call, with its first three arguments. The number is negative if
 * the task entered the kernel in another way. */
static __always_inline __s32 read_system_call(struct task_struct *task, __u64 *arguments)
{
        const struct saved_registers *saved = (const void *)bpf_task_pt_regs(task);
#ifdef UNWIND_X86_64
        struct {
                __u64 dx, si, di, number;
        } call = { 0 };
        bpf_probe_read_kernel(&call, sizeof(call), &saved->dx);
        arguments[0] = call.di;
        arguments[1] = call.si;
        arguments[2] = call.dx;
#else
        struct {
                __u64 x0;
                __s32 number;
        } call = { 0 };
        bpf_probe_read_kernel(arguments, 3 * sizeof(__u64), saved);
        bpf_probe_read_kernel(&call, sizeof(call), saved + 1);
        arguments[0] = call.x0;
#endif
        return (__s32)call.number;
}

/* The count takes in the quotas of the cgroup's ancestors. A kernel without quotas lacks it. */
static __always_inline __u8 throttle_flag(struct task_struct *task)
{
        if (!bpf_core_field_exists(task->se.cfs_rq) ||
            !bpf_core_field_exists(task->se.cfs_rq->throttle_count))
                return 0;
        return task->se.cfs_rq->throttle_count > 0 ? SCHEDULE_IS_THROTTLED : 0;
}

static __always_inline bool is_32_bit(struct task_struct *task)
{
        const struct saved_registers *saved = (const void *)bpf_task_pt_regs(task);
        __u64 word = 0;

#ifdef UNWIND_X86_64
        const __u16 user32_cs = 0x23;
        bpf_probe_read_kernel(&word, sizeof(word), &saved->cs);
        return (__u16)word == user32_cs;
#else
        const __u64 psr_mode32_bit = 0x10;
        bpf_probe_read_kernel(&word, sizeof(word), &saved->pstate);
        return word & psr_mode32_bit;
#endif
}

/* Libraries wait for one socket with poll(), so as to have a timeout. Only the current task's
 * memory can be read, and only where its stack can. */
static __always_inline __u64 waited_descriptor(const struct schedule_event *event)
{
#ifdef UNWIND_X86_64
        const __s32 poll = 7, ppoll = 271;
#else
        const __s32 poll = 73, ppoll = 73;
#endif
        __u32 descriptor;

        if (event->system_call != poll && event->system_call != ppoll)
                return event->arguments[0];
        if (event->arguments[1] != 1 || event->flags & SCHEDULE_IS_SNAPSHOT ||
            settings.walk > SAMPLER_WALK_COPY ||
            bpf_probe_read_user(&descriptor, sizeof(descriptor), (void *)event->arguments[0]) < 0)
                return -1;
        return descriptor;
}

static __always_inline void describe_file(struct schedule_scratch *scratch,
                                          struct task_struct *task, bool may_be_named)
{
        struct schedule_event *event = &scratch->event;
        const struct file *file = NULL;
        __u64 descriptor = waited_descriptor(event);
        if (descriptor >= task->files->fdt->max_fds)
                return;

        bpf_probe_read_kernel(&file, sizeof(file),
                              BPF_CORE_READ(task, files, fdt, fd) + descriptor);
        if (!file)
                return;

        const struct inode *inode = BPF_CORE_READ(file, f_inode);
        event->inode = BPF_CORE_READ(inode, i_ino);
        event->file_mode = BPF_CORE_READ(inode, i_mode);

        /* Newer kernels give an eventfd and its kin the mode of a file on a disk. */
        if ((event->file_mode & S_IFMT) == S_IFREG) {
                const struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
                if (BPF_CORE_READ(dentry, d_parent) == dentry)
                        event->file_mode = 0;
        }

        volatile __u64 *address = &scratch->address;
        *address = (__u64)task;
        if (settings.names_files && may_be_named)
                name_waited_file(&scratch->files, event, (__u64)file, *address);
}

static __always_inline void describe_wait(struct schedule_scratch *scratch,
                                          struct task_struct *task, bool is_runnable,
                                          bool is_target)
{
        struct schedule_event *event = &scratch->event;

        if (is_runnable) {
                event->flags |= SCHEDULE_IS_RUNNABLE | throttle_flag(task);
                return;
        }

        event->system_call = read_system_call(task, event->arguments);
        event->flags |= BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait) ? SCHEDULE_IS_IN_IO : 0;
        if (task->flags & PF_SIGNALED || task->signal->group_exec_task == task)
                event->flags |= SCHEDULE_IN_TEARDOWN;
        if (event->system_call < 0)
                return;

        if (is_32_bit(task))
                event->system_call = SYSTEM_CALL_32_BIT;
        else
                describe_file(scratch, task, /* may_be_named= */ is_target);
}

/* This needs no scratch space, so it can be used where interrupts are on. */
GLOBAL int send_without_stack(struct schedule_event *event, __u64 waker_ids)
{
        struct {
                __u64 head[__builtin_offsetof(struct sample_message, frames) / sizeof(__u64)];
                struct schedule_event event;
        } message = { .head = { MESSAGE_SCHEDULE, bpf_ktime_get_ns() } };
        struct sample_key *key = &((struct sample_message *)&message)->key;
        if (!event)
                return false;

        message.event = *event;
        key->end = STACK_EXEC_OR_EXIT;
        set_ids(key, waker_ids);
        return bpf_ringbuf_output(&ring, &message, sizeof(message), BPF_RB_NO_WAKEUP) == 0;
}

/* A thread that calls exec takes its leader's TID. It is reported as handing over to a new one. */
static __always_inline void update_ids(struct task_mark *thread, struct task_struct *task)
{
        __u64 old = thread->ids, ids = thread->ids = task_ids(task);
        if (!old || old == ids)
                return;

        struct schedule_event event = { .pid = ids >> 32, .tid = ids, .step = SCHEDULE_START };
        send_without_stack(&event, old);
        event.step = SCHEDULE_ON;
        send_without_stack(&event, 0);
        event.tid = old;
        event.step = SCHEDULE_END;
        send_without_stack(&event, 0);
}

static __always_inline void leave_cpu(void *context, struct task_struct *task, bool is_runnable,
                                      bool is_dead)
{
        struct task_mark *thread = thread_mark(task);
        if (!thread)
                return;

        /* The leader of a thread that is dying may be gone already. */
        struct task_mark *process = task->flags & PF_EXITING ? NULL : current_target(task);
        if (process)
                update_ids(thread, task);
        if (!thread->ids)
                return;

        bool has_ended = is_dead || (!process && !(task->flags & PF_EXITING));
        struct schedule_scratch *scratch =
                begin_event(SCRATCH_TRACEPOINT, thread, has_ended ? SCHEDULE_END : SCHEDULE_OFF);
        if (!scratch)
                return;

        set_ids(&scratch->walk.message.key, thread->ids);
        scratch->walk.message.key.end = STACK_EXEC_OR_EXIT;
        scratch->event.runtime_ns = task->se.sum_exec_runtime;
        if (!has_ended)
                describe_wait(scratch, task, is_runnable, /* is_target= */ process);
        if (!has_ended && process) {
                scratch->walk.message.key.cgroup_id = bpf_get_current_cgroup_id();
                set_names(&scratch->walk.message.key, process);
                add_stack(context, &scratch->walk, task, process);
        }
        send_event(scratch, thread);
        if (has_ended)
                thread->ids = 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool is_preempted, struct task_struct *previous, struct task_struct *next,
             unsigned int state)
{
        bool is_dead = !is_preempted && state & TASK_DEAD;

        /* An end is reported during a pause too, since nothing after it would tell. */
        if (!control.enabled && !is_dead)
                return 0;
        leave_cpu(ctx, previous, is_preempted || state == TASK_RUNNING, is_dead);

        struct task_mark *thread = control.enabled ? thread_mark(next) : NULL;
        if (thread && thread->ids)
                send_event(begin_event(SCRATCH_TRACEPOINT, thread, SCHEDULE_ON), thread);
        return 0;
}

/* An interrupt runs on a stack of its own, except that on x86 one from user space takes the task's.
 * A fault looks like that too, and so is not blamed on its task unless it is fatal. */
static __always_inline bool is_in_interrupt(void *context, struct schedule_scratch *scratch,
                                            struct task_struct *task)
{
        volatile __u64 *address = &scratch->address;
        __u64 arguments[3];

        *address = (__u64)context;
        __u64 here = *address;
        *address = bpf_task_pt_regs(task);
        if (here < (__u64)BPF_CORE_READ(task, stack) || here >= *address)
                return true;
        return !(task->flags & (PF_KERNEL_ONLY | PF_SIGNALED | PF_EXITING)) &&
               read_system_call(task, arguments) < 0;
}

static __always_inline void report_waking(void *context, struct task_mark *thread,
                                          enum schedule_step step, __u8 flags)
{
        struct schedule_scratch *scratch = begin_event(SCRATCH_TRACEPOINT, thread, step);
        struct task_struct *task = bpf_get_current_task_btf();
        if (!scratch)
                return;

        struct sample_key *key = &scratch->walk.message.key;
        const struct task_mark *waker = thread_mark(task);
        struct task_mark *process = task->flags & PF_EXITING ? NULL : current_target(task);

        scratch->event.flags = flags;
        if ((__u32)bpf_get_current_pid_tgid() == 0 || is_in_interrupt(context, scratch, task)) {
                scratch->event.waker = WAKER_INTERRUPT;
        } else if (process) {
                set_ids(key, task_ids(task));
                add_stack(context, &scratch->walk, task, process);
        } else if (waker && waker->ids && task->flags & PF_EXITING) {
                set_ids(key, waker->ids);
                key->end = STACK_EXEC_OR_EXIT;
        } else {
                scratch->event.waker = WAKER_OUTSIDER;
                if (!settings.is_restricted) {
                        set_ids(key, task_ids(task));
                        bpf_get_current_comm(scratch->event.outsider_name,
                                             sizeof(scratch->event.outsider_name));
                }
        }
        send_event(scratch, thread);
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
        struct task_mark *thread = control.enabled ? thread_mark(task) : NULL;

        if (thread && thread->ids && task->pid != (int)bpf_get_current_pid_tgid())
                report_waking(ctx, thread, SCHEDULE_WAKE, throttle_flag(task));
        return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_new_thread, struct task_struct *task)
{
        struct task_mark *thread = control.enabled ? thread_mark(task) : NULL;
        if (!thread || !current_target(bpf_get_current_task_btf()))
                return 0;

        thread->ids = task_ids(task);
        report_waking(ctx, thread, SCHEDULE_START, throttle_flag(task));
        return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_new_program, struct task_struct *task)
{
        struct task_mark *thread = control.enabled ? thread_mark(task) : NULL;

        if (thread && thread->ids)
                update_ids(thread, task);
        return 0;
}

/* A fatal signal ends all threads alike, so whether one of them caused it can be told only as it is
 * sent. Any signal after it is ignored. */
SEC("tp_btf/signal_generate")
int BPF_PROG(on_signal, int signal, void *info, struct task_struct *task, int is_shared, int result)
{
        struct task_mark *process = result == TRACE_SIGNAL_DELIVERED ? process_mark(task) : NULL;
        struct schedule_scratch *scratch = find_scratch(SCRATCH_TRACEPOINT);
        struct task_struct *sender = bpf_get_current_task_btf();
        if (!process || !scratch)
                return 0;

        bool is_to_itself = sender->pid == task->pid && !is_shared;
        bool is_from_within = is_to_itself || (sender->tgid == task->tgid &&
                                               !is_in_interrupt(ctx, scratch, sender));
        process->last_signal = signal;
        process->last_signaller = is_from_within ? sender->pid : 0;
        return 0;
}

/* For a process that a signal ends: true of the thread that caused the signal, or of all threads if
 * it came from outside. */
static __always_inline bool ends_by_signal(struct task_struct *task)
{
        const struct task_mark *process = process_mark(task);
        __u32 signal = task->exit_code & 0x7f;
        __u32 culprit = process && process->last_signal == signal ? process->last_signaller : 0;

        return signal && (!culprit || culprit == (__u32)task->pid);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exiting, struct task_struct *task)
{
        struct task_mark *thread = control.enabled ? thread_mark(task) : NULL;
        if (!thread)
                return 0;
        if (!thread->ids && current_target(task))
                thread->ids = task_ids(task);
        if (!thread->ids)
                return 0;

        struct schedule_event event = { .pid = thread->ids >> 32,
                                        .tid = thread->ids,
                                        .step = SCHEDULE_EXITING,
                                        .runtime_ns = task->se.sum_exec_runtime };
        event.flags = (thread->has_lost_step ? SCHEDULE_AFTER_LOSS : 0) |
                      (ends_by_signal(task) ? SCHEDULE_ENDS_BY_SIGNAL : 0);
        event.system_call = read_system_call(task, event.arguments);
        send_without_stack(&event, 0);
        return 0;
}

static __always_inline bool is_in_cgroup(struct task_struct *task)
{
        const int deepest_level = 32;
        const struct cgroup *group = BPF_CORE_READ(task, cgroups, dfl_cgrp);

        for (int i = 0; i < deepest_level && group; i++) {
                if (BPF_CORE_READ(group, kn, id) == control.cgroup_id)
                        return true;
                group = BPF_CORE_READ(group, self.parent, cgroup);
        }
        return false;
}

/* Reports every thread of the targets as it is now, so that a wait which began earlier counts. */
SEC("iter/task")
int take_snapshot(struct bpf_iter__task *context)
{
        struct task_struct *task = context->task;
        if (!task || task->flags & (PF_EXITING | PF_KTHREAD))
                return 0;

        struct task_mark *process = process_mark(task);
        if (!process || process->waits_for_exec || is_off_limits(process, task) ||
            (settings.cgroup_only && !is_in_cgroup(task)))
                return 0;

        struct task_mark *thread =
                bpf_task_storage_get(&marks, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
        if (!thread)
                return 0;
        thread->ids = task_ids(task);

        bool is_on_cpu = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
        struct schedule_scratch *scratch =
                begin_event(SCRATCH_SNAPSHOT, thread, is_on_cpu ? SCHEDULE_ON : SCHEDULE_OFF);
        if (!scratch)
                return 0;

        scratch->event.flags = SCHEDULE_IS_SNAPSHOT;
        scratch->event.runtime_ns = task->se.sum_exec_runtime;
        set_ids(&scratch->walk.message.key, thread->ids);
        scratch->walk.message.key.process_names_id = process->names_id;
        BPF_CORE_READ_STR_INTO(&scratch->walk.message.key.thread_name, task, comm);
        if (!is_on_cpu)
                describe_wait(scratch, task, task->__state == TASK_RUNNING, /* is_target= */ true);
        if (!is_on_cpu && settings.walk <= SAMPLER_WALK_COPY &&
            walk_begin(&scratch->walk, task, USER_REGISTERS_SAVED)) {
                scratch->walk.message.key.end = STACK_CONTINUES;
                scratch->event.stack_size =
                        bytes_to_stack_top(task, scratch->walk.state.registers[REGISTER_SP]);
        }
        send_event(scratch, thread);
        return 0;
}
