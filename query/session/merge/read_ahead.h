/* Loads a plan's files on other threads, a few ahead of the one that is being merged. */
#pragma once

#include <pthread.h>

#include "query/session/merge/loaded_file.h"

enum {
        MOST_READ_AHEAD = 4
};

struct read_ahead {
        const struct merge_plan *plan;
        const struct time_grain *grain;

        /* The rest starts zeroed. */
        size_t started, taken; /* files */
        struct read_ahead_job {
                const struct read_ahead *owner;
                const struct planned_file *file;
                pthread_t thread;
                bool has_thread;
                struct loaded_file loaded;
                struct error err;
                int result;
        } jobs[MOST_READ_AHEAD];
};

/* As loaded_file_read(), for each of the plan's files in turn. */
int read_ahead_next(struct read_ahead *ahead, struct loaded_file *loaded, struct error *err);

/* Waits for what is still loading, and drops it. */
void read_ahead_close(struct read_ahead *ahead);
