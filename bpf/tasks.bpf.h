/* Which tasks are targets, what they are called, and when their code changes. */
#pragma once

#include "bpf/task_names.bpf.h"

/* The number of a `struct pid` in the recorder's namespace, or 0 if it has none there. */
GLOBAL __u32 number_in_namespace(__u64 address)
{
        const struct pid *pid = (const struct pid *)address;
        const __u32 deepest_level = 32;
        __u32 level = BPF_CORE_READ(pid, level);

        for (__u64 i = 0; i <= deepest_level && i <= opaque(level); i++) {
                const struct upid *upid =
                        (const void *)&pid->numbers[0] + i * bpf_core_type_size(struct upid);
                if (BPF_CORE_READ(upid, ns, ns.inum) == settings.pid_namespace)
                        return BPF_CORE_READ(upid, nr);
        }
        return 0;
}

/* The task's PID in the high half, and its TID in the low. */
static __always_inline __u64 task_ids(struct task_struct *task)
{
        if (!settings.pid_namespace)
                return (__u64)task->tgid << 32 | task->pid;

        __u64 pid = number_in_namespace((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
        __u64 tid = number_in_namespace((__u64)BPF_CORE_READ(task, thread_pid));
        /* The kernel frees a thread's TID shortly before the thread ends. */
        return pid << 32 | (tid ?: pid);
}

static __always_inline struct task_mark *process_mark(struct task_struct *task)
{
        return bpf_task_storage_get(&marks, task->group_leader, NULL, 0);
}

static __always_inline bool is_dumpable(struct task_struct *task)
{
        const unsigned long mask = 3, for_owner = 1;
        struct mm_struct___bitmap *newer = (void *)task->mm;

        if (bpf_core_field_exists(task->exec_state))
                return BPF_CORE_READ(task, exec_state, dumpable) == for_owner;
        if (bpf_core_field_exists(newer->flags.__mm_flags))
                return (BPF_CORE_READ(newer, flags.__mm_flags[0]) & mask) == for_owner;
        return (task->mm->flags & mask) == for_owner;
}

/* As with ptrace, an ordinary user may not see a task that has gained privilege, or has made
 * itself not dumpable. */
static __always_inline bool is_off_limits(struct task_mark *mark, struct task_struct *task)
{
        if (!settings.is_restricted)
                return false;
        if (!mark)
                return true;

        const struct cred *cred = task->real_cred;
        if (task->mm)
                mark->is_off_limits = !is_dumpable(task);
        return mark->is_off_limits || cred->uid.val != settings.owner ||
               cred->euid.val != settings.owner || cred->suid.val != settings.owner;
}

/* Returns the mark of its process if the current task is a target. */
static __always_inline struct task_mark *current_target(struct task_struct *task)
{
        struct task_mark *mark = process_mark(task);
        if (!mark || mark->waits_for_exec || is_off_limits(mark, task))
                return NULL;
        return settings.cgroup_only && bpf_current_task_under_cgroup(&cgroup, 0) != 1 ? NULL : mark;
}

static __always_inline void notice_code_change(struct task_mark *mark, struct task_struct *task,
                                               __u64 now_ns)
{
        __u64 pages = task->mm->exec_vm;
        if (pages == mark->executable_pages)
                return;

        mark->generation_ns = now_ns;
        mark->executable_pages = pages;
}

/* A forked worker has script frames from its first sample, before the recorder has heard of it. */
static __always_inline void inherit_interpreters(struct task_struct *parent,
                                                 struct task_struct *child)
{
        __u32 parent_pid = task_ids(parent) >> 32, child_pid = task_ids(child) >> 32;
        const struct script_process *loaded = bpf_map_lookup_elem(&script_processes, &parent_pid);

        if (loaded && child_pid != parent_pid)
                bpf_map_update_elem(&script_processes, &child_pid, loaded, BPF_ANY);
}

/* An exec names its task before it maps the new program. By sched_process_exec, the recorder may
 * have seen that program already, and put its interpreters here. */
SEC("tp_btf/task_rename")
int BPF_PROG(forget_interpreters)
{
        struct task_struct *task = bpf_get_current_task_btf();

        if (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) && process_mark(task))
                bpf_map_delete_elem(&script_processes, &(__u32){ task_ids(task) >> 32 });
        return 0;
}

/* Threads are marked too, because one that calls exec becomes the leader. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
        struct task_mark *parents = process_mark(parent);
        if (!settings.system_wide && (!parents || is_off_limits(parents, parent)))
                return 0;

        struct task_mark mark = { .generation_ns = bpf_ktime_get_ns(),
                                  .inherited_names = hash_inherited_names(child) };
        if (parents && child->tgid == parent->tgid)
                mark.run_id = parents->run_id;
        bpf_task_storage_get(&marks, child, &mark, BPF_LOCAL_STORAGE_GET_F_CREATE);
        if (settings.reads_scripts)
                inherit_interpreters(parent, child);
        return 0;
}

static __always_inline void send_arguments(struct task_struct *task)
{
        struct arguments_message *message = bpf_ringbuf_reserve(&ring, sizeof(*message), 0);
        if (!message)
                return;

        __u64 start = task->mm->arg_start;
        __u64 size = task->mm->arg_end - start;
        if (size > sizeof(message->text))
                size = sizeof(message->text);

        message->type = MESSAGE_ARGUMENTS;
        message->time_ns = bpf_ktime_get_ns();
        message->pid = task_ids(task) >> 32;
        message->size =
                bpf_probe_read_user(message->text, size, (const void *)start) == 0 ? size : 0;

        bpf_ringbuf_submit(message, ring_wakeup_flag(/* is_urgent= */ false));
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
        __u64 flags = settings.system_wide ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0;
        struct task_mark *mark = bpf_task_storage_get(&marks, task, NULL, flags);
        if (!mark)
                return 0;

        *mark = (struct task_mark){ .generation_ns = bpf_ktime_get_ns(),
                                    .run_id = mark->run_id,
                                    .ids = mark->ids,
                                    .has_lost_step = mark->has_lost_step };

        /* Arguments can hold secrets, so those of the whole machine never leave the kernel. */
        if (!settings.system_wide && !is_off_limits(mark, task))
                send_arguments(task);
        return 0;
}

/* A library that replaces another of the same size leaves the count of executable pages as it
 * was. This runs between the two, as the loader looks for room. */
SEC("tp_btf/vm_unmapped_area")
int BPF_PROG(on_mapping)
{
        struct task_struct *task = bpf_get_current_task_btf();
        struct task_mark *mark = process_mark(task);

        if (mark)
                notice_code_change(mark, task, bpf_ktime_get_ns());
        return 0;
}
