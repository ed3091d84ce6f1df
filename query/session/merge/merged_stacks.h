/* Merges stacks, with the frames, names, binaries, source and code that they need and no others. */
#pragma once

#include "query/session/merge/numbering.h"
#include "query/session/merge/loaded_file.h"
#include "query/session/merge/row_pool.h"

struct stacks {
        struct key_numbering nodes;  /* by parent and frame */
        struct hashmap source_lines; /* by file and line */
        struct interner disk_keys;   /* binaries by host, path, size and time */
        u32_vector on_disk;          /* the latest binary for each of those */
};

/* Gives the piece's samples the ids of merged nodes. */
int stacks_merge(struct stacks *stacks, struct pool *pool, const struct plan *plan,
                 struct piece *piece);

/* Puts rows in the order that a reader expects. */
void stacks_conclude(struct pool *pool);
void stacks_free(struct stacks *stacks);
