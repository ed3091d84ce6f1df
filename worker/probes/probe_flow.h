/* The instructions and basic blocks of one function. Only what is reached is decoded: from the
 * entry, and from the addresses of the line table, which finds the cases of a switch and the
 * handlers of exceptions. So data between instructions is never taken for code. */
#pragma once

#include "worker/elf/loaded_binary.h"
#include "worker/probes/probe_traits.h"

#define NO_BLOCK UINT32_MAX

struct code_range {
        uint64_t address;
        uint64_t size;
};

/* One instruction of the function. */
struct flow_insn {
        struct instruction decoded;
        struct probe_traits traits;
        const uint8_t *bytes;
        uint64_t file_offset;
        uint32_t line; /* numbers the function's source lines from 1; 0 for none */
        uint32_t block;
};

/* A basic block. It ends at every call too, since a call need not return. */
struct flow_block {
        uint32_t first; /* the indexes of its first and last instructions */
        uint32_t last;
        uint32_t target; /* the block that its last instruction jumps to, or NO_BLOCK */
        bool continues;  /* it can fall through into the next block */

        /* The blocks that jump to this one form a list, which ends in NO_BLOCK. It starts at this
         * block's `first_jumper`, and goes on through the `next_jumper` of each of them. */
        uint32_t first_jumper;
        uint32_t next_jumper;
};

/* The control-flow graph. */
struct probe_flow {
        VECTOR(struct flow_insn) insns; /* by address */
        VECTOR(struct flow_block) blocks;
        uint32_t entry; /* a block, or NO_BLOCK */
        uint32_t line_count;

        bool has_inlined_code;
        bool is_compiled;      /* not assembly, so no other function jumps into the middle of it */
        bool has_hidden_edges; /* blocks may be entered in ways that are not listed */
        bool has_table_to_entry; /* the caller sets this, since it takes the file's data to tell */
        bool is_uncertain; /* instructions overlap or are unknown: only the first can be believed */
};

/* `cold` is the part that the compiler moved away, or empty. `out` starts zeroed, and needs
 * probe_flow_free() even after a failure. */
int probe_flow_build(struct loaded_binary *binary, struct disassembler *disassembler,
                     struct code_range hot, struct code_range cold, bool with_lines,
                     struct probe_flow *out);
void probe_flow_free(struct probe_flow *flow);

/* Whether the function has an indirect jump, and no prologue that a loop would have to skip. */
bool probe_flow_may_loop_through_table(const struct probe_flow *flow);

/* Finds the file offset of a range. Returns false unless all of it is code that is in the file. */
bool code_file_offset(const struct loaded_binary *binary, struct code_range range, uint64_t *out);

/* Whether it is a nop that only aligns code. A nop that can be probed does not count, because
 * without optimisation it may be the only instruction of a line. */
static inline bool flow_insn_is_filler(const struct flow_insn *insn)
{
        return insn->traits.is_padding && insn->traits.cost == COST_REFUSED;
}

static inline const struct flow_insn *probe_flow_last_insn(const struct probe_flow *flow,
                                                           uint32_t block)
{
        return &flow->insns.items[flow->blocks.items[block].last];
}

static inline bool probe_flow_jumps_indirectly(const struct probe_flow *flow, uint32_t block)
{
        const struct instruction *last = &probe_flow_last_insn(flow, block)->decoded;
        return last->kind == INSTRUCTION_JUMP && !last->has_target;
}
