/* Merges stacks, with the frames, names, binaries, source and code that they need and no others. */
#pragma once

#include "query/session/merge/loaded_file.h"
#include "query/session/merge/row_pool.h"

struct merged_stacks {
        struct hashmap nodes;        /* ids, by parent and frame */
        struct hashmap source_lines; /* those in the pool, by file and line */
        struct interner disk_keys;   /* binaries by host, path, size and time */
        u32_vector on_disk;          /* the latest binary for each of those */
};

/* Gives the file's samples the ids of merged nodes. */
int merged_stacks_add(struct merged_stacks *stacks, struct row_pool *pool,
                      const struct merge_plan *plan, struct loaded_file *loaded);

/* Puts rows in the order that a reader expects. */
void merged_stacks_conclude(struct row_pool *pool);
void merged_stacks_free(struct merged_stacks *stacks);
