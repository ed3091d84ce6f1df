/* Chooses the functions to outline for `annotate --asm`. An outline is a frame wherever a
 * function's line changes and at each target of its calls, none of them on a stack. That is several
 * times the rows that sampling makes, so outlines have a budget, and the functions that are sampled
 * most reach it first. */
#pragma once

#include "lib/base/hashmap.h"
#include "lib/worker/reply.h"

/* Zero it to begin. */
struct outline_budget {
        uint64_t
                sampled_addresses; /* with self cost, in all binaries; the budget grows with them */
        uint64_t spent_frames;     /* an estimate of the frames in the outlines so far */
};

/* What is known of one binary's outlines. Zero it to begin. */
struct outlines {
        struct hashmap sampled_addresses; /* how many each function has, by its file offset */
        struct hashmap targets;           /* the offsets that have been asked for */
};

void outlines_free(struct outlines *outlines);

/* Counts an address with self cost. Returns 1 if its function is to be outlined now, which happens
 * once at most. */
int outlines_count_address(struct outlines *outlines, struct outline_budget *budget,
                           const struct address_names *names);

/* Notes that the target of a call or a jump is to be named. Returns 1 if it is new, and else 0. */
int outlines_add_target(struct outlines *outlines, uint64_t file_offset);
