/* Stores the tracker's processes and threads as the rows of a session. A sample refers to
 * rows with the names, the title and the cgroup that its thread had as it was taken. */
#pragma once

#include "daemon/recorder/track/cgroups.h"
#include "daemon/recorder/track/tracker.h"
#include "daemon/recorder/waits/schedule.h"

/* Zero it, then set the first fields. */
struct task_rows {
        struct session_writer *writer;
        uint64_t start_ns; /* of the session */
        bool is_privileged;

        struct cgroups cgroups;

        /* A cache of the rows that are not a task's first. */
        struct interner later_keys;
        u32_vector later_ids; /* by the index of the key */
};

void task_rows_free(struct task_rows *rows);

/* Turns to the next part of a series. */
void task_rows_begin_again(struct task_rows *rows, struct session_writer *writer,
                           uint64_t start_ns);

/* A time of the monotonic clock as the session has it. Earlier times become its start. */
uint64_t task_rows_session_time(const struct task_rows *rows, uint64_t time_ns);

/* Does nothing if the process has not changed since it was last stored. */
void task_rows_store_process(struct task_rows *rows, struct process *process);

/* Stores the first rows of the thread and its process if it has to, and returns their ids. */
int task_rows_find_thread(struct task_rows *rows, struct process *process, uint32_t tid,
                          uint64_t time_ns, struct thread_reference *out);

/* Returns the id of the thread's row that has what was true at the sample. */
int task_rows_find_sampled(struct task_rows *rows, struct process *process,
                           const struct sample *sample, uint32_t *thread_id);

/* Brings every row up to date, and adds the chosen processes that have not been sampled. */
void task_rows_flush(struct task_rows *rows, const struct tracker *tracker);
