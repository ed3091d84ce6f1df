/* Finds the offsets of a structure's members in a stripped binary, from a function that uses them.
 * The function's instructions are followed in a straight line, with each register holding a
 * description of where its value came from, and every access to memory is noted. Only the
 * instructions that move and add are understood. Any other makes its result unknown. */
#pragma once

#include "worker/runtimes/image.h"

enum traced_origin {
        FROM_NOWHERE, /* unknown */
        FROM_IMAGE,   /* address 0 of the binary */
        FROM_STACK,   /* the stack pointer on entry */
        FROM_ARGUMENT /* the first; the next is FROM_ARGUMENT + 1 */
};

enum {
        TRACED_LOADS = 2,
        TRACED_REGISTERS = 32,
        TRACED_LANES = 4, /* the words of a vector register */
};

/* origin + offsets[0]. With one load it is *(that) + offsets[1], and so on. */
struct traced_value {
        uint32_t origin;
        uint32_t loads;
        uint64_t offsets[TRACED_LOADS + 1];
};

struct traced_access {
        struct traced_value address;
        struct traced_value stored;
        uint32_t size; /* at most a word: a larger access is split */
        bool is_store;
};

struct code_trace {
        VECTOR(struct traced_access) accesses;
        bool has_failed;

        struct traced_value registers[TRACED_REGISTERS];
        struct traced_value vectors[TRACED_REGISTERS][TRACED_LANES];

        /* As they are where the trace ends. */
        struct traced_value result;
        struct traced_value first_argument;
        uint64_t first_callee; /* the target of its first direct call or jump, or 0 */
};

/* Follows the function of this name up to its first return or unconditional jump. `out` starts
 * zeroed, and stays empty if there is no such function. Returns 0 or -ENOMEM. */
int code_trace_run(const struct elf_file *file, const char *name, struct code_trace *out);
void code_trace_free(struct code_trace *trace);

/* Whether the value is an argument plus some number, which is then `offsets[0]`. */
static inline bool traced_is_argument(struct traced_value value, uint32_t number)
{
        return value.origin == FROM_ARGUMENT + number && value.loads == 0;
}

/* The rest is for the file of each architecture, which defines code_trace_follow(). */

void code_trace_follow(struct code_trace *trace, const uint8_t *code, struct image_symbol function);

static inline struct traced_value traced_add(struct traced_value value, uint64_t number)
{
        value.offsets[value.loads] += number;
        return value;
}

static inline struct traced_value traced_address(uint64_t address)
{
        return (struct traced_value){ .origin = FROM_IMAGE, .offsets[0] = address };
}

/* Each moves `size` bytes between memory and as many words as that takes. */
void code_trace_load(struct code_trace *trace, struct traced_value address, uint32_t size,
                     struct traced_value *words);
void code_trace_store(struct code_trace *trace, struct traced_value address, uint32_t size,
                      const struct traced_value *words);
