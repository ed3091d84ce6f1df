/* An index by address of a binary's call-frame information. A range in it is one frame description
 * entry (FDE), and so also gives the bounds of a function that has lost its symbol. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/base/cursor.h"
#include "worker/elf/elf_file.h"

struct frame_section {
        Elf *elf;                      /* NULL if there is no such section */
        const unsigned char *identity; /* the e_ident of the ELF header */
        Elf_Data data;
        uint64_t address;
        bool is_debug_frame;
};

struct frame_range {
        uint64_t start;
        uint32_t size;
        uint32_t entry : 31;         /* the offset of the FDE in its section */
        uint32_t is_debug_frame : 1; /* else it is in .eh_frame */
};

/* The indexes of `sections`, which are also the values of `is_debug_frame`. */
enum {
        EH_FRAME,
        DEBUG_FRAME,
};

struct frame_index {
        VECTOR(struct frame_range) sorted;
        struct frame_section sections[2];
};

/* Fills a zeroed index from the .eh_frame and .debug_frame of `file`, which must outlive it. */
int frame_index_build(struct frame_index *index, const struct elf_file *file);

/* Adds the .debug_frame of `file`, if it has one, to an index that has none yet. If there is no
 * memory to sort the index, it is left empty. */
int frame_index_add_debug_frame(struct frame_index *index, const struct elf_file *file);
void frame_index_free(struct frame_index *index);

/* Finds the instructions of a range, and its CIE, whose initial instructions run before them.
 * Returns false if they are malformed. */
bool frame_index_read(const struct frame_index *index, const struct frame_range *range,
                      Dwarf_CIE *cie, struct cursor *instructions);

/* The last range that starts at or below `address`, or NULL. It need not reach `address`. */
const struct frame_range *frame_index_preceding(const struct frame_index *index, uint64_t address);

/* The range that holds `address`, or NULL. */
const struct frame_range *frame_index_find(const struct frame_index *index, uint64_t address);
