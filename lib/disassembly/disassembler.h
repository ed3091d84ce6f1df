/* Decodes machine code, one instruction at a time. Any bytes at all may be given. */
#pragma once

#include "lib/base/error.h"

enum instruction_kind {
        INSTRUCTION_OTHER,
        INSTRUCTION_CALL,
        INSTRUCTION_JUMP,
        INSTRUCTION_CONDITIONAL, /* a jump that may also go on to the next instruction */
        INSTRUCTION_RETURN,
        INSTRUCTION_TRAP,    /* nothing runs after it: ud2, brk */
        INSTRUCTION_UNKNOWN, /* the fewest bytes that could have been an instruction */
};

enum {
        INSTRUCTION_TEXT_SIZE = 200
};

struct instruction {
        uint64_t address;
        uint64_t target; /* if has_target */
        enum instruction_kind kind;
        uint8_t length;
        bool has_target; /* it is a direct call or jump */
};

struct disassembler {
        /* `size` is above 0, and the length comes out between 1 and `size`. `text` is NULL, which
         * is faster, or has INSTRUCTION_TEXT_SIZE bytes. */
        struct instruction (*decode)(struct disassembler *disassembler, const uint8_t *bytes,
                                     size_t size, uint64_t address, char *text);
        void (*free)(struct disassembler *disassembler);
};

/* `architecture` is as uname(2) gives it, and need not be this machine's. */
int disassembler_new(const char *architecture, struct disassembler **out, struct error *err);

/* A program that calls only one of these links only that decoder's library. */
int disassembler_new_x86_64(struct disassembler **out, struct error *err);
int disassembler_new_arm64(struct disassembler **out, struct error *err);

static inline void disassembler_free(struct disassembler *disassembler)
{
        if (disassembler)
                disassembler->free(disassembler);
}
DEFINE_CLEANUP(struct disassembler *, disassembler_free)

/* Whether the next instruction in memory can run after this one. */
static inline bool instruction_falls_through(const struct instruction *instruction)
{
        return instruction->kind != INSTRUCTION_JUMP && instruction->kind != INSTRUCTION_RETURN &&
               instruction->kind != INSTRUCTION_TRAP;
}
