/* Joins the scheduler's steps into each thread's lifetime and waits. Times are the session's. */
#pragma once

#include "bpf/schedule_event.h"
#include "lib/base/interner.h"
#include "lib/store/writer.h"

/* A thread, as the session knows it. */
struct thread_reference {
        uint32_t tid;
        uint32_t thread_id;
        uint32_t process_id;
        uint64_t process_start_ns; /* or of the recording, if that is later */
        uint32_t *ender_id; /* where its process keeps the lifetime that ended it, or else 0 */
};

struct step {
        const struct schedule_event *event;
        uint64_t time_ns;
        struct thread_reference thread;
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

        struct hashmap threads; /* by TID */
        struct interner object_keys;
        struct interner outsider_keys;
        uint64_t resumed_ns;
};

int schedule_apply(struct schedule *schedule, const struct step *step);

/* Stores the waits that are still open as they are at `time_ns`. They are replaced as they go on.
 */
void schedule_flush(struct schedule *schedule, uint64_t time_ns);

/* Nothing is known of any thread from a pause until its first step after the resumption. */
void schedule_pause(struct schedule *schedule, bool paused, uint64_t time_ns);

void schedule_free(struct schedule *schedule);
