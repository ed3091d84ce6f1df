/* What one machine instruction does to the registers that a walk needs. Each architecture has a
 * file that defines frame_effects_decode(). */
#pragma once

#include "lib/disassembly/disassembler.h"
#include "lib/unwind/unwind_rule.h"

enum tracked_register {
        TRACKED_SP,
        TRACKED_FP,
        TRACKED_BASE,
        TRACKED_LINK, /* only arm64 has one */
        TRACKED_COUNT,
        UNTRACKED = TRACKED_COUNT,
};

enum frame_action {
        FRAME_SET,   /* reg = base + offset */
        FRAME_STORE, /* *(base + offset) = reg */
        FRAME_LOAD,  /* reg = *(base + offset) */
};

struct frame_effect {
        uint8_t action;
        uint8_t reg;
        uint8_t base; /* UNTRACKED if nothing is known of the value or the address */
        int32_t offset;
};

struct frame_effects {
        struct frame_effect items[4]; /* in the order in which they happen */
        uint8_t count;
        bool is_padding;
        uint64_t constant; /* what it puts in a register, if that could be an address; or 0 */
};

/* `instruction` was decoded from `bytes`. `out` starts zeroed. A call has the effects that remain
 * once it has returned, and a return has none. */
void frame_effects_decode(const struct instruction *instruction, const uint8_t *bytes,
                          struct frame_effects *out);

/* For the decoders. An effect on a register that is not tracked is left out. */
static inline void frame_effects_add(struct frame_effects *effects, enum frame_action action,
                                     enum tracked_register reg, enum tracked_register base,
                                     int64_t offset)
{
        if (reg != UNTRACKED && effects->count < ARRAY_SIZE(effects->items))
                effects->items[effects->count++] = (struct frame_effect){
                        .action = action,
                        .reg = reg,
                        .base = offset == (int32_t)offset ? base : UNTRACKED,
                        .offset = (int32_t)offset,
                };
}

static inline void frame_effects_clobber(struct frame_effects *effects, enum tracked_register reg)
{
        frame_effects_add(effects, FRAME_SET, reg, UNTRACKED, /* offset= */ 0);
}
