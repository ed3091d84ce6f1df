/* The layout of a function's frame at one instruction, as far as the instructions that lead there
 * tell it. A depth is a number of bytes below the CFA. */
#pragma once

#include "worker/unwind/frame_effects.h"

struct register_state {
        int32_t depth;       /* of the address that it holds, or UNKNOWN_DEPTH */
        int32_t saved_depth; /* of the slot with the caller's value, or 0 */
        bool is_changed;     /* it may no longer hold the caller's value */
};

#define UNKNOWN_DEPTH INT32_MIN

struct frame_state {
        struct register_state registers[TRACKED_COUNT];
};

/* At the first instruction of a function. */
struct frame_state frame_state_entry(void);

void frame_state_apply(struct frame_state *state, const struct frame_effects *effects);

/* Keeps what is also true of `other`, where two paths meet. Returns whether anything was lost. */
bool frame_state_merge(struct frame_state *state, const struct frame_state *other);

/* Whether a rule for one of the two holds for the other. */
bool frame_states_agree(const struct frame_state *a, const struct frame_state *b);

/* Whether there is no frame, as there must be none at a return or a tail call. */
bool frame_state_is_empty(const struct frame_state *state);

/* Whether the frame is as the ABI wants it at a call. An empty one never is. */
bool frame_state_can_call(const struct frame_state *state);

/* Whether the caller's value of every callee-saved register can still be found. */
bool frame_state_preserves_registers(const struct frame_state *state);

/* Its kind is UNWIND_NO_INFORMATION if the CFA or the return address cannot be found. */
struct unwind_rule frame_state_rule(const struct frame_state *state);
