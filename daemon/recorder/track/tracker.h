/* Follows processes through forks, execs, mappings and exits, so that a sample can be matched with
 * the process, and the code, that there was at its time. */
#pragma once

#include "daemon/recorder/track/process.h"

/* Zero it, then set the first fields. */
struct tracker {
        bool follows_everyone;  /* else only the processes that are added, and their children */
        bool closes_idle_files; /* at once, so that a file system can be unmounted */

        /* Called when code is mapped over other code. May be NULL. */
        void (*code_replaced)(void *context, struct process *process);
        void *context;

        struct hashmap by_pid;        /* the newest process of each */
        VECTOR(struct process *) all; /* oldest first */
        struct binaries binaries;
};

void tracker_free(struct tracker *tracker);

/* Starts to follow a process that exists already, from what /proc says of it. */
int tracker_add(struct tracker *tracker, uint32_t pid, struct process **out);

int tracker_apply(struct tracker *tracker, const struct change *change);

/* The process that had `pid` at `time_ns`. One that was never reported is added. */
int tracker_find(struct tracker *tracker, uint32_t pid, uint64_t time_ns, struct process **out);

/* Appends the PIDs of the processes that run, but for launched commands that are still held. */
int tracker_list_running(const struct tracker *tracker, u32_vector *pids);

/* For the next part of a series: forgets every row, and the binaries that nobody has mapped. No
 * binary may be waiting for names. */
int tracker_forget_rows(struct tracker *tracker);

/* Forgets what ended before `time_ns`, and calls `leaving` for each such process first. A result of
 * `leaving` that is not 0 keeps that process and those after it, and is returned. */
int tracker_retire(struct tracker *tracker, uint64_t time_ns,
                   int (*leaving)(void *context, struct process *process));
