#include "daemon/recorder/track/process.h"

#include <assert.h>

#include "lib/base/text.h"

struct process *process_new(uint32_t pid, uint32_t parent_pid, const char *name, uint64_t start_ns)
{
        struct process *process = malloc(sizeof(*process));
        if (!process)
                return NULL;

        *process = (struct process){ .pid = pid,
                                     .parent_pid = parent_pid,
                                     .start_ns = start_ns,
                                     .end_ns = STILL_RUNNING,
                                     .runtime = runtime_choose_default() };
        text_copy(process->name, sizeof(process->name), name);
        return process;
}

void process_free(struct process *process)
{
        if (!process)
                return;

        hashmap_foreach(entry, &process->threads)
                free(hashmap_pointer(entry));
        hashmap_free(&process->threads);
        address_space_free(&process->space);
        shared_view_release(process->view);
        free(process->arguments);
        free(process);
}

struct thread *process_add_thread(struct process *process, uint32_t tid, const char *name)
{
        struct thread fresh = { .tid = tid, .end_ns = STILL_RUNNING };
        struct thread *thread = process_find_thread(process, tid);
        text_copy(fresh.name, sizeof(fresh.name), name);

        if (thread && thread->end_ns == STILL_RUNNING)
                return thread;
        if (!thread) {
                thread = malloc(sizeof(*thread));
                if (!thread || hashmap_put_pointer(&process->threads, tid, thread) < 0) {
                        free(thread);
                        return NULL;
                }
        }

        *thread = fresh;
        process->running_threads++;
        return thread;
}

void process_end_thread(struct process *process, uint32_t tid, uint64_t time_ns)
{
        struct thread *thread = process_find_thread(process, tid);
        if (!thread || thread->end_ns != STILL_RUNNING)
                return;

        assert(process->running_threads > 0);
        thread->end_ns = time_ns;
        if (--process->running_threads > 0)
                return;

        process->end_ns = time_ns;
        process->is_stored = false;
}

void process_forget_rows(struct process *process)
{
        process->row_id = 0;
        process->is_stored = false;
        hashmap_foreach(entry, &process->threads) {
                struct thread *thread = hashmap_pointer(entry);
                thread->row_id = thread->cgroup_row_id = 0;
                thread->is_stored = false;
        }
}

int process_prune(struct process *process, uint64_t time_ns)
{
        _cleanup_vector_ u32_vector ended = { 0 };

        address_space_prune(&process->space, time_ns);
        if (process->threads.count == process->running_threads)
                return 0;

        /* The main thread stays. A large process is still sampled, as it frees its memory, long
         * after its exit was reported. */
        hashmap_foreach(entry, &process->threads) {
                const struct thread *thread = hashmap_pointer(entry);
                if (thread->end_ns < time_ns && thread->tid != process->pid &&
                    vector_push(&ended, thread->tid) < 0)
                        return -ENOMEM;
        }

        vector_foreach(tid, &ended) {
                free(process_find_thread(process, *tid));
                hashmap_remove(&process->threads, *tid);
        }
        return 0;
}
