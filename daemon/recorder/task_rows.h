/* Stores the tracker's processes and threads as the rows of a session. */
#pragma once

#include "daemon/recorder/track/cgroups.h"
#include "daemon/recorder/track/tracker.h"
#include "daemon/recorder/waits/schedule.h"

/* Zero it, then set the first fields. */
struct task_rows {
        struct session_writer *writer;
        uint64_t start_ns; /* of the session */
        bool is_privileged;
        bool follows_threads;

        struct cgroups cgroups;
};

void task_rows_free(struct task_rows *rows);

/* Turns to the next part of a series. */
void task_rows_begin_again(struct task_rows *rows, struct session_writer *writer,
                           uint64_t start_ns);

/* A time of the monotonic clock as the session has it. Earlier times become its start. */
uint64_t task_rows_session_time(const struct task_rows *rows, uint64_t time_ns);

/* Does nothing if the process has not changed since it was last stored. */
void task_rows_store_process(struct task_rows *rows, struct process *process);

/* Stores the thread and its process if it has to, and returns the ids of their rows. `cgroup_id` is
 * the kernel's, or 0 where it is not known. */
int task_rows_find_thread(struct task_rows *rows, struct process *process, uint32_t tid,
                          uint64_t cgroup_id, uint64_t time_ns, struct thread_reference *out);

/* Brings every row up to date, and adds the chosen processes that have not been sampled. */
void task_rows_flush(struct task_rows *rows, const struct tracker *tracker);
