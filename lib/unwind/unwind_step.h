/* One step from a frame to its caller. The same code runs in BPF on the live stack, and in the
 * recorder on a copy. The file that includes this one supplies the memory. */
#pragma once

#include <stdbool.h>

#include "lib/unwind/unwind_state.h"

#define UNWIND_INLINE static inline __attribute__((always_inline))

struct unwind_memory;

/* Reads one word of the stack. */
static bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value);

UNWIND_INLINE bool unwind_register(const struct unwind_state *state, __u32 reg, __u64 *value)
{
        reg %= REGISTER_COUNT;
        *value = state->registers[reg];
        return state->known >> reg & 1;
}

UNWIND_INLINE bool unwind_fetch(const struct unwind_state *state, const struct unwind_place *place,
                                __u32 reg, __u64 cfa, struct unwind_memory *memory, __u64 *value)
{
        switch (place->how) {
        case PLACE_UNCHANGED:
                return unwind_register(state, reg, value);
        case PLACE_IN_REGISTER:
                return unwind_register(state, place->reg, value);
        case PLACE_AT_CFA:
                return unwind_read(memory, cfa + place->offset, value);
        case PLACE_AT_REGISTER:
                return unwind_register(state, place->reg, value) &&
                       unwind_read(memory, *value + place->offset, value);
        default:
                return false;
        }
}

UNWIND_INLINE enum stack_end unwind_find_cfa(const struct unwind_state *state,
                                             const struct unwind_rule *rule,
                                             struct unwind_memory *memory, __u64 *cfa)
{
        __u64 index = 0;
        if (!unwind_register(state, rule->cfa_register, cfa)) {
                /* Where SP was lost, the frame pointer leads to the record that the rule places. */
                if (rule->cfa_register != REGISTER_SP || rule->fp.how != PLACE_AT_CFA ||
                    !unwind_register(state, REGISTER_FP, cfa))
                        return STACK_UNSUPPORTED;
                *cfa -= rule->fp.offset;
                return STACK_CONTINUES;
        }
        *cfa += rule->cfa_offset;

        switch (rule->kind) {
        case UNWIND_REGISTER:
                return STACK_CONTINUES;
        case UNWIND_CLONE:
                return state->registers[REGISTER_RESULT] ? STACK_CONTINUES : STACK_WHOLE;
        case UNWIND_PLT:
                *cfa += (__s64)(state->pc % 16) >= rule->cfa_addend ? 8 : 0;
                return STACK_CONTINUES;
        case UNWIND_INDEXED_LOAD:
                if (!unwind_register(state, rule->cfa_index_register, &index))
                        return STACK_UNSUPPORTED;
                __attribute__((fallthrough));
        case UNWIND_LOAD:
                if (!unwind_read(memory, *cfa + index * 8, cfa))
                        return STACK_UNREADABLE;
                *cfa += rule->cfa_addend;
                return STACK_CONTINUES;
        default:
                return STACK_UNSUPPORTED;
        }
}

/* Where a signal frame keeps the address and the size of the alternate stack, in words from the
 * trampoline's stack pointer. */
#ifdef UNWIND_X86_64
enum {
        SIGNAL_SLOT_STACK = 2,
        SIGNAL_SLOT_STACK_SIZE = 4
};
#else
enum {
        SIGNAL_SLOT_STACK = 18,
        SIGNAL_SLOT_STACK_SIZE = 20
};
#endif

/* Where a signal frame keeps each register, counted likewise. REGISTER_COUNT stands for the program
 * counter. */
UNWIND_INLINE __u64 unwind_signal_slot(__u32 reg)
{
#ifdef UNWIND_X86_64
        /* ucontext_t holds r8-r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp and rip from word 5. */
        const __u64 slot_by_nibble = 0x76543210fa89becd;
        return 5 + (reg == REGISTER_COUNT ? 16 : slot_by_nibble >> reg * 4 & 0xf);
#else
        /* siginfo_t, the head of ucontext_t and the fault address come before x0-x30, sp and pc. */
        return (128 + 176 + 8) / 8 + reg;
#endif
}

UNWIND_INLINE enum stack_end unwind_leave_signal(struct unwind_state *state,
                                                 struct unwind_memory *memory)
{
        __u64 frame = state->registers[REGISTER_SP];

        for (__u32 reg = 0; reg < REGISTER_COUNT; reg++)
                if (!unwind_read(memory, frame + unwind_signal_slot(reg) * 8,
                                 &state->registers[reg]))
                        return STACK_UNREADABLE;
        if (!unwind_read(memory, frame + unwind_signal_slot(REGISTER_COUNT) * 8, &state->pc))
                return STACK_UNREADABLE;

        state->known = ~0U;
        state->is_return_address = false;
        return STACK_CONTINUES;
}

/* Moves `state` to the caller and returns STACK_CONTINUES, or says why there is none. */
UNWIND_INLINE enum stack_end unwind_step(struct unwind_state *state, const struct unwind_rule *rule,
                                         struct unwind_memory *memory)
{
        if (rule->kind == UNWIND_ROOT)
                return STACK_WHOLE;
        if (rule->kind == UNWIND_NO_INFORMATION)
                return STACK_NO_INFORMATION;
        if (rule->kind == UNWIND_SIGNAL)
                return unwind_leave_signal(state, memory);

        __u64 cfa = 0, pc = 0, fp = 0, base = 0;
        enum stack_end end = unwind_find_cfa(state, rule, memory, &cfa);
        if (end != STACK_CONTINUES)
                return end;

        /* In the order of their addresses on x86-64, which suits a reader that has a window. */
        __u32 known = (state->known | 1U << REGISTER_SP) &
                      ~(rule->clobbered | 1U << REGISTER_FP | 1U << REGISTER_BASE);
        if (unwind_fetch(state, &rule->base, REGISTER_BASE, cfa, memory, &base))
                known |= 1U << REGISTER_BASE;
        if (unwind_fetch(state, &rule->fp, REGISTER_FP, cfa, memory, &fp))
                known |= 1U << REGISTER_FP;
        if (!unwind_fetch(state, &rule->return_address, 0, cfa, memory, &pc))
                return STACK_UNREADABLE;

#ifdef UNWIND_ARM64
        pc &= UNWIND_ADDRESS_MASK;
        known &= ~(1U << REGISTER_LINK);
#endif

        /* The stack pointer may stand still (vfork) or fall (a switch of stacks), but not with the
         * program counter standing still too. */
        if (pc == state->pc && cfa == state->registers[REGISTER_SP])
                return STACK_INCONSISTENT;

        state->pc = pc;
        state->registers[REGISTER_SP] = cfa;
        state->registers[REGISTER_FP] = fp;
        state->registers[REGISTER_BASE] = base;
        state->known = known;
        state->is_return_address = true;
        return STACK_CONTINUES;
}

/* Whether the frame pointer is just above the stack pointer, and so could be this frame's. */
UNWIND_INLINE bool unwind_frame_pointer_is_plausible(const struct unwind_state *state)
{
        const __u64 largest_frame = 16384;
        __u64 fp;

        return unwind_register(state, REGISTER_FP, &fp) && fp % 8 == 0 &&
               fp - state->registers[REGISTER_SP] <= largest_frame;
}
