/* Merges processes, threads and cgroups. A process that outlives a part is one process, and equal
 * PIDs at other times or on other hosts are not. */
#pragma once

#include "query/session/merge/loaded_file.h"
#include "query/session/merge/row_pool.h"

/* The latest process that had some host, PID and name. */
struct known_process {
        uint32_t process_id;
        const struct planned_file *file; /* the last file that had it */

        /* Of the files that had it, the one that ends last. Later ones may lie in its gaps. */
        const struct planned_file *last_to_end;
};

struct merged_tasks {
        struct interner keys;               /* host, PID and name */
        VECTOR(struct known_process) known; /* by the index of the key */
};

/* Gives the file's samples the ids of merged threads. Files must come earliest first. Refuses
 * one that has a process at a time for which another session has it too. */
int merged_tasks_add(struct merged_tasks *tasks, struct row_pool *pool,
                     const struct merge_plan *plan, const struct planned_file *file,
                     struct loaded_file *loaded, struct error *err);
void merged_tasks_free(struct merged_tasks *tasks);
