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

struct flow_step {
        struct instruction instruction;
        struct probe_traits traits;
        const uint8_t *bytes;
        uint64_t file_offset;
        uint32_t line; /* numbers the function's source lines from 1; 0 for none */
        uint32_t block;
};

/* A block ends at every call too, since a call need not return. */
struct flow_block {
        uint32_t first; /* its steps */
        uint32_t last;
        uint32_t target;       /* where its last step jumps, or NO_BLOCK */
        bool continues;        /* into the next block */
        uint32_t first_jumper; /* a list of the blocks whose target it is */
        uint32_t next_jumper;
};

struct flow {
        VECTOR(struct flow_step) steps; /* by address */
        VECTOR(struct flow_block) blocks;
        uint32_t entry; /* a block, or NO_BLOCK */
        uint32_t line_count;

        bool has_inlined_code;
        bool is_compiled;      /* so no other function jumps into the middle of it */
        bool has_hidden_edges; /* blocks may be entered in ways that are not listed */
        bool is_uncertain; /* instructions overlap or are unknown: only the first can be believed */
};

/* `cold` is the part that the compiler moved away, or empty. `out` starts zeroed, and needs
 * flow_free() in any case. */
int flow_build(struct loaded_binary *binary, struct disassembler *disassembler,
               struct code_range hot, struct code_range cold, bool with_lines, struct flow *out);
void flow_free(struct flow *flow);

/* Returns false unless the whole range is code that is in the file. */
bool code_file_offset(const struct loaded_binary *binary, struct code_range range, uint64_t *out);

/* A short nop is more than that: without optimisation, it may be all that a line has. */
static inline bool flow_step_is_filler(const struct flow_step *step)
{
        return step->traits.is_padding && step->traits.cost == COST_REFUSED;
}

static inline const struct flow_step *flow_last_step(const struct flow *flow, uint32_t block)
{
        return &flow->steps.items[flow->blocks.items[block].last];
}

static inline bool flow_jumps_indirectly(const struct flow *flow, uint32_t block)
{
        const struct instruction *last = &flow_last_step(flow, block)->instruction;
        return last->kind == INSTRUCTION_JUMP && !last->has_target;
}
