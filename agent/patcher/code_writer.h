/* Applies a plan: maps its stubs within reach of the code, and writes the jumps to them. No thread
 * may be running that code. Only this process's copy of a page changes, and never the file. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

#include "lib/agent/patch_abi.h"

#pragma GCC visibility push(hidden)

/* A program or a library in memory. */
struct elf_image {
        uintptr_t bias;
        const Elf64_Phdr *segments;
        size_t segment_count;
        size_t page_size;
        bool is_program;
};

struct placed_stubs {
        uint8_t *start; /* or NULL */
        size_t size;
};

static inline bool segment_is_code(const Elf64_Phdr *segment)
{
        return segment->p_type == PT_LOAD && segment->p_flags & PF_X;
}

/* Whatever the outcome, the code works. `*stubs` has to stay mapped as long as the image is. */
enum patch_outcome code_writer_apply(const struct elf_image *image, int stubs_fd,
                                     const struct stubs_layout *layout, struct placed_stubs *stubs);

#pragma GCC visibility pop
