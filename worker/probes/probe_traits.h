/* What a probe on an instruction would cost and could tell, for this machine's architecture. */
#pragma once

#include "bpf/probes.h"
#include "lib/disassembly/disassembler.h"
#include "worker/elf/elf_file.h"

/* From worst to best. */
enum probe_cost {
        COST_REFUSED, /* the kernel would refuse it without a word, or get it wrong */
        COST_STEPPED,
        COST_EMULATED,
};

struct probe_traits {
        enum probe_cost cost;
        struct probe_action test; /* of a conditional jump that is not refused */
        bool is_padding;
        bool is_landing_mark;  /* endbr64, bti */
        bool is_exclusive;     /* a probe between a pair of these makes them fail for ever */
        bool hides_return;     /* after it, there is no telling where the return address is */
        uint32_t stack_growth; /* on x86 */
};

/* Returns false for code that this machine does not run. */
bool probe_traits_apply_to(const struct elf_file *file);
int probe_traits_disassembler(struct disassembler **out, struct error *err);

struct probe_traits probe_traits_of(const struct instruction *instruction, const uint8_t *bytes,
                                    const char *text);

/* Follows the addresses that code puts together. Zero it at the start of a function. */
struct address_loads {
        uint64_t pages[32]; /* by register, plus one */
};

/* The address that the instruction leaves in a register, or 0. */
uint64_t address_loads_next(struct address_loads *loads, const struct instruction *instruction,
                            const uint8_t *bytes);
