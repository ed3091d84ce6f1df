/* The places in a file's code that control may reach from afar, found from all of its code and
 * data: the targets of calls, of jumps from other functions and of tables of jumps, symbols, and
 * every address of code that is taken or stored.
 *
 * The code is cut into stretches at each symbol and each range of call-frame information. The
 * direct jumps that stay within a stretch are left to whoever reads that function. */
#pragma once

#include "lib/disassembly/disassembler.h"
#include "worker/elf/loaded_binary.h"

enum code_mark {
        MARK_CODE = 1 << 0,        /* the byte is in a section of code */
        MARK_STRETCH = 1 << 1,     /* a stretch begins here, or the last one ends */
        MARK_INSTRUCTION = 1 << 2, /* one starts here */
        MARK_ENTERED = 1 << 3,     /* it may be reached from afar, or the loader writes to it */
        MARK_REENTERED = 1 << 4,   /* the function that starts here may jump here from afar */
};

struct jump_targets {
        bool has_searched;
        uint64_t start;
        byte_vector marks; /* for each address from `start` */
};

/* Fills a zeroed set, which needs jump_targets_free() even after a failure. -EFBIG, with no marks,
 * if the code is spread too widely or is not all in the file. A second call does nothing. */
int jump_targets_find(struct jump_targets *targets, struct loaded_binary *binary,
                      struct disassembler *disassembler);
void jump_targets_free(struct jump_targets *targets);

static inline unsigned jump_targets_at(const struct jump_targets *targets, uint64_t address)
{
        uint64_t index = address - targets->start;

        return index < targets->marks.count ? targets->marks.items[index] : 0;
}

/* Whether the bytes from a function's entry up to `end` may be reached other than by a call. */
bool jump_targets_lead_into(const struct jump_targets *targets, uint64_t entry, uint64_t end);

/* The end of the stretch that holds `address`. */
uint64_t jump_targets_stretch_end(const struct jump_targets *targets, uint64_t address);
