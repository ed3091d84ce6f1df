/* Why the critical path, or a thread that is not on it, had to wait for a CPU. */
#pragma once

#include "query/views/threads/critical_path.h"

/* The first four add up to the runnable time. */
struct cpu_waits {
        uint64_t throttled_ns;  /* its cgroup had used up its quota */
        uint64_t own_ns;        /* other threads of the target had the CPU */
        uint64_t brief_ns;      /* no longer than an idle CPU may take to wake up */
        uint64_t other_work_ns; /* the rest */
        bool may_be_quota;      /* the session does not tell throttling from other work */
};

/* A thread that was runnable for a quarter of its life, a tenth of the range and 20 ms. */
struct delayed_thread {
        const struct thread_track *track;
        struct cpu_waits waits;
};

typedef VECTOR(struct delayed_thread) delayed_thread_vector;

/* Appends those of the selected threads to `delayed`. */
int cpu_waits_find(const struct timeline *timeline, const struct critical_path *path,
                   struct cpu_waits *of_path, delayed_thread_vector *delayed, struct error *err);

enum cpu_holder {
        HELD_BY_QUOTA,
        HELD_BY_OTHER_WORK,
        HELD_BY_OWN_THREADS,
};

/* The time that the holder cost a path or a life of `whole_ns`, or 0 if that is not worth telling.
 * A quota and other work are judged together, and each that has a good part in it is told. */
uint64_t cpu_waits_notable_ns(const struct cpu_waits *waits, enum cpu_holder holder,
                              uint64_t whole_ns);

/* Of the threads to which a holder did that, the one that it cost most. */
struct longest_delay {
        size_t thread_count;
        const struct thread_track *track; /* NULL if there are none */
        uint64_t ns;
};

struct longest_delay cpu_waits_longest_delay(const delayed_thread_vector *delayed,
                                             enum cpu_holder holder);
