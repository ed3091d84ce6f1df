#include "daemon/recorder/runs.h"

int runs_add(struct runs *runs, struct process *held)
{
        int r = vector_push(&runs->list, (struct run){ .pid = held->pid, .end_ns = STILL_RUNNING });
        if (r < 0)
                return r;

        held->is_held = true;
        held->run_id = runs->list.count;
        return 0;
}

/* The program before an exec, or else the parent. NULL if that is not followed. */
static const struct process *find_origin(const struct tracker *tracker,
                                         const struct process *process)
{
        bool began_with_exec = process->start_ns && !process->is_plain_fork;

        return began_with_exec ? process->previous
                               : hashmap_get_pointer(&tracker->by_pid, process->parent_pid);
}

void runs_notice(struct runs *runs, const struct tracker *tracker, struct process *process,
                 uint64_t time_ns)
{
        if (runs->list.count == 0)
                return;

        if (!process->run_id) {
                const struct process *origin = find_origin(tracker, process);
                process->run_id = origin ? origin->run_id : 0;
        }

        /* A held process has samples only if the report of its exec was lost. */
        if (!process->run_id || (process->is_held && !process->last_sample_ns))
                return;

        while (runs->begun < process->run_id)
                runs->list.items[runs->begun++].start_ns = time_ns;

        struct run *run = &runs->list.items[process->run_id - 1];
        if (process->pid == run->pid && process == hashmap_get_pointer(&tracker->by_pid, run->pid))
                run->end_ns = process->end_ns;
}

void runs_free(struct runs *runs)
{
        vector_free(&runs->list);
}
