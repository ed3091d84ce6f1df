/* Which code has call-frame information. The bounds of its entries are also the bounds of functions
 * that have lost their symbols. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/base/cursor.h"
#include "worker/elf/elf_file.h"

struct frame_section {
        Elf *elf; /* NULL if there is no such section */
        const unsigned char *identity;
        Elf_Data data;
        uint64_t address;
        bool is_debug_frame;
};

struct frame_range {
        uint64_t start;
        uint32_t size;
        uint32_t entry : 31;         /* its offset in the section */
        uint32_t is_debug_frame : 1; /* else it is in .eh_frame */
};

struct frame_index {
        VECTOR(struct frame_range) sorted;
        struct frame_section sections[2]; /* by `is_debug_frame` */
};

int frame_index_build(struct frame_index *index, const struct elf_file *file);

/* For an index that has no .debug_frame yet. Adds that of `file`, if there is one. An index that
 * cannot be sorted, for want of memory, is left empty. */
int frame_index_add_debug_frame(struct frame_index *index, const struct elf_file *file);
void frame_index_free(struct frame_index *index);

/* Finds the instructions of a range, and the CIE that they follow on from. */
bool frame_index_read(const struct frame_index *index, const struct frame_range *range,
                      Dwarf_CIE *cie, struct cursor *instructions);

/* The last range that starts at or below `address`, or NULL. It may end below it too. */
const struct frame_range *frame_index_preceding(const struct frame_index *index, uint64_t address);

/* The range that holds `address`, or NULL. */
const struct frame_range *frame_index_find(const struct frame_index *index, uint64_t address);
