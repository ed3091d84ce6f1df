/* What a thread and its process are called at the moment of a sample. A sum of samples has no time
 * by which the recorder could look its names up, and the kernel reports no change of a title. */
#pragma once

#include "bpf/hash.bpf.h"
#include "bpf/ring.bpf.h"

/* Most tasks name themselves as soon as they start. The work that leads up to that is not worth a
 * row under their parent's name. */
#define NEWBORN_RUNTIME_NS 3000000

static __always_inline __u64 hash_text(__u64 hash, const char *text, __u32 size)
{
        const __u64 *words = (const __u64 *)text;

        for (__u32 i = 0; i < size / sizeof(__u64) && words[i]; i++)
                hash = mix(hash, words[i]);
        return hash;
}

/* Fills a zeroed message, and returns false if the title cannot be read just now. The task has the
 * current task's memory, or a copy of it. */
static __always_inline bool read_process_names(struct names_message *message,
                                               struct task_struct *task)
{
        BPF_CORE_READ_STR_INTO(&message->name, task, group_leader, comm);

        if (settings.reads_titles) {
                const void *title = (const void *)BPF_CORE_READ(task, mm, arg_start);
                if (bpf_probe_read_user_str(message->title, sizeof(message->title), title) < 0)
                        return false;
        }

        __u64 hash = hash_text(/* hash= */ 1, message->name, sizeof(message->name));
        message->id = hash_text(hash, message->title, sizeof(message->title)) | 1;
        return true;
}

/* For a task that the current one has just created. */
static __always_inline __u64 hash_inherited_names(struct task_struct *child)
{
        struct names_message message = { 0 };
        char name[SAMPLER_NAME_SIZE] __attribute__((aligned(8))) = { 0 };

        read_process_names(&message, child);
        BPF_CORE_READ_STR_INTO(&name, child, comm);
        return hash_text(message.id, name, sizeof(name));
}

/* Sets the names in the key of the current task, which has its ids. The process's names cross the
 * ring when they change. Where they cannot be read or sent, the last that were sent stand in. */
GLOBAL int set_names(struct sample_key *key, struct task_mark *process)
{
        struct task_struct *task = bpf_get_current_task_btf();
        if (!key)
                return 0;

        if (process)
                key->process_names_id = process->names_id;
        if (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
                return 0;

        bpf_get_current_comm(key->thread_name, sizeof(key->thread_name));

        struct names_message message = { .type = MESSAGE_NAMES, .pid = key->pid };
        if (!process)
                return 0;
        if (!read_process_names(&message, task))
                message.id = process->names_id;

        if (task->se.sum_exec_runtime < NEWBORN_RUNTIME_NS) {
                const struct task_mark *thread = bpf_task_storage_get(&marks, task, NULL, 0);
                __u64 names = hash_text(message.id, key->thread_name, sizeof(key->thread_name));

                if (thread && (thread->inherited_names == names || !message.id)) {
                        __builtin_memset(key->thread_name, 0, sizeof(key->thread_name));
                        if (key->tid == key->pid)
                                return 0;
                }
        }
        if (message.id == process->names_id)
                return 0;

        message.time_ns = bpf_ktime_get_ns();
        if (bpf_ringbuf_output(&ring, &message, sizeof(message), BPF_RB_NO_WAKEUP) == 0)
                key->process_names_id = process->names_id = message.id;
        return 0;
}
