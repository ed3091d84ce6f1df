/* Merges samples, and keeps the totals of their events and of CPU time. */
#pragma once

#include "query/session/merge/loaded_file.h"
#include "query/session/merge/row_pool.h"

struct merged_samples {
        struct merge_plan *plan;
        struct row_pool *pool;
        struct session_writer *writer; /* if there is one, samples go there as they are */
        struct time_grain grain;

        struct interner contexts; /* each combination of time, thread, CPU and event */
        struct hashmap positions; /* in the pool, by context and node */
        struct hashmap time_sums; /* positions in the pool, by time */

        size_t file_count;
        double cpu_time_ns; /* NAN unless every file measured it */
};

/* `samples` starts zeroed, and `writer` may be NULL. This chooses how finely times are kept. */
void merged_samples_begin(struct merged_samples *samples, struct merge_plan *plan,
                          struct row_pool *pool, struct session_writer *writer);

/* The file's samples have their merged threads and nodes already. */
int merged_samples_add(struct merged_samples *samples, const struct loaded_file *loaded);

/* Adds a file's totals alone, for a merge that reads no samples. */
void merged_samples_add_totals(struct merged_samples *samples, const struct planned_file *file);

/* Sets the plan's CPU time. */
void merged_samples_conclude(struct merged_samples *samples);
void merged_samples_free(struct merged_samples *samples);
