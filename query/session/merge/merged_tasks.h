/* Merges processes, threads and cgroups. A process that outlives a part is one process, and equal
 * PIDs at other times or on other hosts are not. */
#pragma once

#include "query/session/merge/loaded_file.h"
#include "query/session/merge/row_pool.h"

/* The latest process that had some host, PID and name. */
struct namesake {
        uint32_t process_id;
        const struct planned_file *file;        /* the last that had it */
        const struct planned_file *last_to_end; /* of those; the others may lie in its gaps */
};

struct tasks {
        struct interner keys;
        VECTOR(struct namesake) namesakes;
};

/* Gives the piece's samples the ids of merged threads. Pieces must come earliest first. Refuses
 * one that has a process at a time for which another session has it too. */
int tasks_merge(struct tasks *tasks, struct pool *pool, const struct plan *plan,
                const struct planned_file *file, struct piece *piece, struct error *err);
void tasks_free(struct tasks *tasks);
