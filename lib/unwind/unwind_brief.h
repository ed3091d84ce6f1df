/* A fast path for unwind_step(), for the sort of rule that compilers make for the body of nearly
 * every function. It takes only steps that succeed, and leaves all others to unwind_step(). */
#pragma once

#include <stdbool.h>

#include "lib/unwind/unwind_state.h"

enum {
        STACK_WINDOW_WORDS = 512,
        BRIEF_FIRST_LOST = REGISTER_COUNT - 16,
};

/* The `size` bytes of a stack from `start`, both multiples of 8. */
struct stack_window {
        __u64 words[STACK_WINDOW_WORDS];
        __u64 start;
        __u64 size;
};

/* Places are counted in words below the CFA, where 0 means that the register is unchanged. */
struct brief_rule {
        __u16 cfa_words; /* above its register */
        __u16 lost;      /* a bit for each register from BRIEF_FIRST_LOST */
        __u8 cfa_register;
        __u8 return_address; /* 0 for a root */
        __u8 fp;
        __u8 base;
};

static inline __u8 brief_place(const struct unwind_place *place)
{
        return -(__u32)place->offset / 8;
}

static inline bool place_is_brief(const struct unwind_place *place)
{
        __u8 words = brief_place(place);
        return place->offset == -8 * words &&
               place->how == (words ? PLACE_AT_CFA : PLACE_UNCHANGED);
}

/* Returns false, and leaves `*out` alone, if the rule is of another sort. */
static inline bool unwind_abridge(const struct unwind_rule *rule, struct brief_rule *out)
{
        if (rule->kind == UNWIND_ROOT) {
                *out = (struct brief_rule){ 0 };
                return true;
        }

        __u32 lost = rule->clobbered & ~(1U << REGISTER_FP | 1U << REGISTER_BASE);
#ifdef UNWIND_ARM64
        lost |= 1U << REGISTER_LINK;
#endif
        struct brief_rule brief = {
                .cfa_words = (__u32)rule->cfa_offset / 8,
                .lost = lost >> BRIEF_FIRST_LOST,
                .cfa_register = rule->cfa_register,
                .return_address = brief_place(&rule->return_address),
                .fp = brief_place(&rule->fp),
                .base = brief_place(&rule->base),
        };

        if (rule->kind != UNWIND_REGISTER || brief.cfa_words * 8 != rule->cfa_offset ||
            (__u32)brief.lost << BRIEF_FIRST_LOST != lost || !brief.return_address ||
            !place_is_brief(&rule->return_address) || !place_is_brief(&rule->fp) ||
            !place_is_brief(&rule->base))
                return false;

        *out = brief;
        return true;
}

/* Moves `state` to the caller and returns true. Otherwise `state` is as it was, and if a window
 * elsewhere may help, `*wanted` is the lowest address that it needs. `rule` is not a root. */
static inline __attribute__((always_inline)) bool
unwind_step_brief(struct unwind_state *state, const struct brief_rule *rule,
                  const struct stack_window *window, __u64 *wanted)
{
        __u32 reg = rule->cfa_register % REGISTER_COUNT;
        __u64 cfa = state->registers[reg] + rule->cfa_words * 8ULL;
        if (!(state->known >> reg & 1) || cfa % 8 != 0)
                return false;

        /* In bytes from the start of the window. */
        __u64 top = cfa - window->start;
        __u64 pc_at = top - rule->return_address * 8ULL;
        __u64 fp_at = top - rule->fp * 8ULL, base_at = top - rule->base * 8ULL;

        if (pc_at >= window->size || (rule->fp && fp_at >= window->size) ||
            (rule->base && base_at >= window->size)) {
                __u64 deepest = rule->fp > rule->base ? rule->fp : rule->base;
                *wanted =
                        cfa - 8 * (deepest > rule->return_address ? deepest : rule->return_address);
                return false;
        }

        __u64 pc = window->words[pc_at / 8 % STACK_WINDOW_WORDS];
#ifdef UNWIND_ARM64
        pc &= UNWIND_ADDRESS_MASK;
#endif
        if (cfa == state->registers[REGISTER_SP] && pc == state->pc)
                return false;

        __u32 known = (state->known | 1U << REGISTER_SP) & ~((__u32)rule->lost << BRIEF_FIRST_LOST);
        if (rule->fp) {
                state->registers[REGISTER_FP] = window->words[fp_at / 8 % STACK_WINDOW_WORDS];
                known |= 1U << REGISTER_FP;
        }
        if (rule->base) {
                state->registers[REGISTER_BASE] = window->words[base_at / 8 % STACK_WINDOW_WORDS];
                known |= 1U << REGISTER_BASE;
        }
        state->pc = pc;
        state->registers[REGISTER_SP] = cfa;
        state->known = known;
        state->is_return_address = true;
        return true;
}
