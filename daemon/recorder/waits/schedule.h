/* Joins the scheduler's steps into each thread's lifetime and waits. Times are the session's. */
#pragma once

#include "bpf/schedule_event.h"
#include "daemon/recorder/waits/file_names.h"
#include "lib/store/writer.h"

/* A thread, as the session knows it. */
struct thread_reference {
        uint32_t tid;
        uint32_t thread_id;
        uint32_t process_id;
        uint64_t process_start_ns; /* or of the recording, if that is later */
        /* Points into its process: the lifetime of the thread that ended the process, or 0. */
        uint32_t *ender_id;
};

/* One event of the scheduler, with the session's ids for what it refers to. */
struct step {
        const struct schedule_event *event;
        uint64_t time_ns;
        struct thread_reference thread;
        uint32_t named_thread_id; /* the thread's row with its present names, or 0 if not known */
        struct thread_reference waker; /* if it is a target */
        uint32_t outsider_pid;
        uint32_t node_id; /* of the event's stack, or 0 */
};

/* Zero it, then set the first fields. */
struct schedule {
        struct session_writer *writer;
        /* Called for each new futex. Returns its name, which must last until the next call, or
         * NULL. */
        const char *(*name_futex)(void *context, uint64_t address);
        void *context;

        struct hashmap threads;       /* by TID */
        struct file_names file_names; /* the owner adds to these */
        struct hashmap system_calls;  /* their ids, by number */
        struct interner object_keys;
        struct interner outsider_keys;
        uint64_t resumed_ns;
};

int schedule_apply(struct schedule *schedule, const struct step *step);

/* Stores the waits that are still open as if they ended at `time_ns`. Their rows are replaced by
 * the next flush, or when they do end. */
void schedule_flush(struct schedule *schedule, uint64_t time_ns);

/* Nothing is known of any thread from a pause until its first step after the resumption. */
void schedule_pause(struct schedule *schedule, bool paused, uint64_t time_ns);

void schedule_free(struct schedule *schedule);
