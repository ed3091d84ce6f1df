/* What a probe on an instruction would cost and could tell, for this machine's architecture. */
#pragma once

#include "bpf/probes.h"
#include "lib/disassembly/disassembler.h"
#include "worker/elf/elf_file.h"

/* From worst to best. */
enum probe_cost {
        COST_REFUSED,  /* the kernel would refuse it without a word, or get it wrong */
        COST_STEPPED,  /* the kernel single-steps a copy of the instruction, with a second trap */
        COST_EMULATED, /* the kernel does what the instruction would */
};

struct probe_traits {
        enum probe_cost cost;
        struct probe_action test; /* of a conditional jump that is not refused */
        bool is_padding;
        bool is_landing_mark;  /* endbr64, bti */
        bool is_exclusive;     /* ldxr, stxr: a probe between the two makes the store always fail */
        bool hides_return;     /* after it, there is no telling where the return address is */
        uint32_t stack_growth; /* on x86, the bytes by which it moves the stack pointer down */
};

/* Returns false for code that this machine does not run. */
bool probe_traits_apply_to(const struct elf_file *file);
int probe_traits_disassembler(struct disassembler **out, struct error *err);

/* `text` is the instruction as probe_traits_disassembler() spells it. */
struct probe_traits probe_traits_of(const struct instruction *instruction, const uint8_t *bytes,
                                    const char *text);

/* Tracks the addresses that code loads into registers, which on arm64 takes two instructions. Zero
 * it at the start of a function. */
struct address_loads {
        uint64_t pages[32]; /* the result of the last adrp plus one, by register; or 0 */
};

/* The address that the instruction leaves in a register, or 0. */
uint64_t address_loads_next(struct address_loads *loads, const struct instruction *instruction,
                            const uint8_t *bytes);
