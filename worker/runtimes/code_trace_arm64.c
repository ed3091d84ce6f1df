/* The few encodings that matter are read from their bits, as the Arm ARM gives them. */

#include "worker/runtimes/code_trace.h"

enum {
        INSTRUCTION_SIZE = 4,
        ARGUMENT_COUNT = 8,
        SP_OR_ZERO = 31, /* the stack pointer as an address, and zero as a value */
};

static uint32_t bits(uint32_t word, unsigned lowest, unsigned count)
{
        return word >> lowest & ((1U << count) - 1);
}

static uint64_t signed_bits(uint32_t word, unsigned lowest, unsigned count)
{
        uint64_t sign = UINT64_C(1) << (count - 1);

        return (bits(word, lowest, count) ^ sign) - sign;
}

static struct traced_value get(const struct code_trace *trace, uint32_t number)
{
        return number == SP_OR_ZERO ? (struct traced_value){ 0 } : trace->registers[number];
}

static void set(struct code_trace *trace, uint32_t number, struct traced_value value)
{
        if (number != SP_OR_ZERO)
                trace->registers[number] = value;
}

/* Loads or stores one register. */
static void transfer(struct code_trace *trace, uint32_t word, uint32_t number,
                     struct traced_value address, uint32_t size)
{
        bool is_vector = bits(word, 26, 1), is_load = bits(word, 22, 1);
        struct traced_value zero = { 0 };
        struct traced_value *words = number == SP_OR_ZERO ? &zero : &trace->registers[number];

        if (is_vector)
                words = trace->vectors[number];
        if (is_load)
                code_trace_load(trace, address, size, words);
        else
                code_trace_store(trace, address, size, words);
}

enum indexing {
        POST_INDEX = 1,
        PRE_INDEX = 3,
};

/* Returns the address of the access, and moves the base register if the instruction does. */
static struct traced_value index_base(struct code_trace *trace, uint32_t word,
                                      enum indexing indexing, uint64_t offset)
{
        struct traced_value *base = &trace->registers[bits(word, 5, 5)];
        struct traced_value before = *base, after = traced_add(before, offset);

        if (indexing == POST_INDEX || indexing == PRE_INDEX)
                *base = after;
        return indexing == POST_INDEX ? before : after;
}

/* ldr, str, ldur and stur, with a constant offset. */
static void transfer_one(struct code_trace *trace, uint32_t word)
{
        bool is_vector = bits(word, 26, 1), is_wide_or_signed = bits(word, 23, 1);
        uint32_t size = is_vector && is_wide_or_signed ? 16 : 1U << bits(word, 30, 2);
        struct traced_value address =
                bits(word, 24, 1)
                        ? index_base(trace, word, 0, (uint64_t)bits(word, 10, 12) * size)
                        : index_base(trace, word, bits(word, 10, 2), signed_bits(word, 12, 9));

        if (is_wide_or_signed && !is_vector)
                word |= 1U << 22;
        transfer(trace, word, bits(word, 0, 5), address, size);
}

/* ldp and stp. */
static void transfer_pair(struct code_trace *trace, uint32_t word)
{
        uint32_t size = 4U << (bits(word, 26, 1) ? bits(word, 30, 2) : bits(word, 31, 1));
        struct traced_value address =
                index_base(trace, word, bits(word, 23, 2), signed_bits(word, 15, 7) * size);

        transfer(trace, word, bits(word, 0, 5), address, size);
        transfer(trace, word, bits(word, 10, 5), traced_add(address, size), size);
}

static void execute(struct code_trace *trace, uint32_t word, uint64_t address)
{
        uint32_t to = bits(word, 0, 5), from = bits(word, 5, 5);
        struct traced_value *vector = trace->vectors[to];

        if ((word & 0x3b000000) == 0x39000000 || (word & 0x3b200000) == 0x38000000) {
                transfer_one(trace, word);
        } else if ((word & 0x3a000000) == 0x28000000) {
                transfer_pair(trace, word);
        } else if ((word & 0x9f000000) == 0x90000000) { /* adrp */
                uint64_t pages = signed_bits(word, 5, 19) * 4 + bits(word, 29, 2);
                set(trace, to, traced_address((address & ~UINT64_C(0xfff)) + (pages << 12)));
        } else if ((word & 0xbf800000) == 0x91000000) { /* add and sub, with a constant */
                uint64_t number = (uint64_t)bits(word, 10, 12) << 12 * bits(word, 22, 1);
                trace->registers[to] =
                        traced_add(trace->registers[from], bits(word, 30, 1) ? -number : number);
        } else if ((word & 0xffe0ffe0) == 0xaa0003e0) { /* mov x, x */
                set(trace, to, get(trace, bits(word, 16, 5)));
        } else if ((word & 0xfffffc00) == 0x9e670000) { /* fmov d, x */
                vector[0] = get(trace, from);
        } else if ((word & 0xffeffc00) == 0x4e081c00) { /* mov v.d[i], x */
                vector[bits(word, 20, 1)] = get(trace, from);
        } else if ((word & 0xffefbc00) == 0x6e080400) { /* mov v.d[i], v.d[j] */
                vector[bits(word, 20, 1)] = trace->vectors[from][bits(word, 14, 1)];
        } else if ((word & 0xbffffc00) == 0x0d408400) { /* ld1 {v.d}[i] */
                code_trace_load(trace, trace->registers[from], 8, &vector[bits(word, 30, 1)]);
        } else if ((word & 0xfc000000) == 0x94000000 || (word & 0xfffffc1f) == 0xd63f0000) {
                /* After a call, right code reads no other register that the callee has changed. */
                trace->registers[0] = (struct traced_value){ 0 };
        } else if ((word & 0x1c000000) != 0x14000000) { /* not a branch or a hint */
                if (bits(word, 26, 2) == 3)
                        memset(vector, 0, sizeof(trace->vectors[to]));
                else
                        set(trace, to, (struct traced_value){ 0 });
        }
}

void code_trace_follow(struct code_trace *trace, const uint8_t *code, struct image_symbol function)
{
        trace->registers[SP_OR_ZERO].origin = FROM_STACK;
        for (size_t i = 0; i < ARGUMENT_COUNT; i++)
                trace->registers[i].origin = FROM_ARGUMENT + i;

        for (size_t done = 0; done + INSTRUCTION_SIZE <= function.size; done += INSTRUCTION_SIZE) {
                uint64_t address = function.address + done;
                uint32_t word;

                memcpy(&word, code + done, sizeof(word));
                bool is_b_or_bl = (word & 0x7c000000) == 0x14000000;
                bool is_b = is_b_or_bl && !bits(word, 31, 1);
                bool is_br_or_ret = (word & 0xffbff000) == 0xd61f0000;

                if (is_b_or_bl && !trace->first_callee)
                        trace->first_callee = address + signed_bits(word, 0, 26) * INSTRUCTION_SIZE;
                if (is_b || is_br_or_ret)
                        break;
                execute(trace, word, address);
        }

        trace->result = trace->first_argument = trace->registers[0];
}
