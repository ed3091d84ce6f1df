#include "daemon/recorder/task_rows.h"

void task_rows_free(struct task_rows *rows)
{
        cgroups_free(&rows->cgroups);
}

void task_rows_begin_again(struct task_rows *rows, struct session_writer *writer, uint64_t start_ns)
{
        rows->writer = writer;
        rows->start_ns = start_ns;
        cgroups_free(&rows->cgroups);
}

uint64_t task_rows_session_time(const struct task_rows *rows, uint64_t time_ns)
{
        return MAX(time_ns, rows->start_ns) - rows->start_ns;
}

void task_rows_store_process(struct task_rows *rows, struct process *process)
{
        if (process->is_stored)
                return;

        struct process_row row = {
                .id = process->row_id,
                .pid = process->pid,
                .parent_pid = process->parent_pid,
                .name = process->name,
                .arguments = process->arguments,
                .start_ns = NOT_MEASURED,
                .end_ns = NOT_MEASURED,
        };
        if (process->start_ns && process->start_ns >= rows->start_ns)
                row.start_ns = task_rows_session_time(rows, process->start_ns);
        if (process->end_ns != STILL_RUNNING)
                row.end_ns = task_rows_session_time(rows, process->end_ns);

        process->row_id = session_writer_put(rows->writer, TABLE_PROCESSES, &row);
        process->is_stored = true;
}

static void store_thread(struct task_rows *rows, const struct process *process,
                         struct thread *thread)
{
        if (thread->is_stored)
                return;

        struct thread_row row = {
                .id = thread->row_id,
                .process_id = process->row_id,
                .tid = thread->tid,
                .name = thread->name,
                .cgroup_id = thread->cgroup_row_id,
        };
        thread->row_id = session_writer_put(rows->writer, TABLE_THREADS, &row);
        thread->is_stored = true;
}

/* A thread that moves to another cgroup gets another row, so that its earlier samples stay where
 * they were taken. Under --threads it keeps its row, which its lifetime and its waits refer to. */
static void place_in_cgroup(struct task_rows *rows, struct thread *thread, uint64_t cgroup_id)
{
        uint32_t row_id = cgroups_find(&rows->cgroups, rows->writer, cgroup_id, thread->tid);
        if (row_id == thread->cgroup_row_id)
                return;

        if (!rows->follows_threads)
                thread->row_id = 0;
        thread->cgroup_row_id = row_id;
        thread->is_stored = false;
}

/* The report of this thread's start was lost, or it ended long ago. No report of its end may ever
 * come, so it is added as one that has ended. Returns NULL if memory ran out. */
static struct thread *add_unreported_thread(struct process *process, uint32_t tid, uint64_t time_ns)
{
        struct task_status status;
        const char *name = procfs_read_status(tid, &status) == 0 ? status.name : process->name;

        struct thread *thread = process_add_thread(process, tid, name);
        if (thread)
                process_end_thread(process, tid, time_ns);
        return thread;
}

int task_rows_find_thread(struct task_rows *rows, struct process *process, uint32_t tid,
                          uint64_t cgroup_id, uint64_t time_ns, struct thread_reference *out)
{
        while (process->heir)
                process = process->heir;

        struct thread *thread = process_find_thread(process, tid);
        if (!thread)
                thread = add_unreported_thread(process, tid, time_ns);
        if (!thread)
                return -ENOMEM;

        if (cgroup_id)
                place_in_cgroup(rows, thread, cgroup_id);
        task_rows_store_process(rows, process);
        store_thread(rows, process, thread);

        *out = (struct thread_reference){
                .tid = tid,
                .thread_id = thread->row_id,
                .process_id = process->row_id,
                .process_start_ns = task_rows_session_time(rows, process->start_ns),
                .ender_id = &process->ender_id,
        };
        return 0;
}

/* A chosen process is listed even if it was never sampled, unless the owner may not see it. BPF
 * withholds the arguments of such a process, which is how it is recognised here. */
static bool is_always_listed(const struct task_rows *rows, const struct tracker *tracker,
                             const struct process *process)
{
        if (tracker->follows_everyone)
                return false;
        return rows->is_privileged || (process->arguments && !process->is_plain_fork);
}

void task_rows_flush(struct task_rows *rows, const struct tracker *tracker)
{
        vector_foreach(item, &tracker->all) {
                struct process *process = *item;
                if (process->heir ||
                    (!process->row_id && !is_always_listed(rows, tracker, process)))
                        continue;

                task_rows_store_process(rows, process);
                hashmap_foreach(entry, &process->threads) {
                        struct thread *thread = hashmap_pointer(entry);
                        if (thread->row_id)
                                store_thread(rows, process, thread);
                }
        }
}
