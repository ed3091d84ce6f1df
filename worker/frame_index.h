/* Which code has call-frame information. The bounds of its entries are also the bounds of functions
 * that have lost their symbols. */
#pragma once

#include "worker/elf_file.h"

struct frame_range {
        uint64_t start;
        uint32_t size;
        bool is_debug_frame; /* else it is in .eh_frame */
};

struct frame_index {
        VECTOR(struct frame_range) sorted;
};

int frame_index_build(struct frame_index *index, const struct elf_file *file);
void frame_index_free(struct frame_index *index);

/* The last range that starts at or below `address`, or NULL. It may end below it too. */
const struct frame_range *frame_index_preceding(const struct frame_index *index, uint64_t address);

/* The range that holds `address`, or NULL. */
const struct frame_range *frame_index_find(const struct frame_index *index, uint64_t address);
