#include "worker/unwind/frame_state.h"

#ifdef UNWIND_X86_64
enum {
        ENTRY_DEPTH = 8
};
#else
enum {
        ENTRY_DEPTH = 0
};
#endif

enum {
        LARGEST_FRAME = 1 << 28,
        CALL_ALIGNMENT = 16,
};

struct frame_state frame_state_entry(void)
{
        struct frame_state state = { .registers[TRACKED_SP].depth = ENTRY_DEPTH };

        for (size_t i = TRACKED_FP; i < TRACKED_COUNT; i++)
                state.registers[i].depth = UNKNOWN_DEPTH;
        return state;
}

/* The depth of an effect's base + offset. */
static int32_t depth_of(const struct frame_state *state, const struct frame_effect *effect)
{
        if (effect->base == UNTRACKED || state->registers[effect->base].depth == UNKNOWN_DEPTH)
                return UNKNOWN_DEPTH;

        int64_t depth = (int64_t)state->registers[effect->base].depth - effect->offset;
        return depth > -LARGEST_FRAME && depth < LARGEST_FRAME ? (int32_t)depth : UNKNOWN_DEPTH;
}

static void move_stack_pointer(struct frame_state *state, int32_t depth)
{
        int32_t before = state->registers[TRACKED_SP].depth;

        state->registers[TRACKED_SP].depth = depth;
        if (depth == UNKNOWN_DEPTH || (before != UNKNOWN_DEPTH && depth >= before))
                return;

        for (size_t i = TRACKED_FP; i < TRACKED_COUNT; i++)
                if (state->registers[i].saved_depth > depth)
                        state->registers[i].saved_depth = 0;
}

static void apply_effect(struct frame_state *state, const struct frame_effect *effect)
{
        struct register_state *reg = &state->registers[effect->reg];
        int32_t depth = depth_of(state, effect);
        int32_t value = effect->action == FRAME_SET ? depth : UNKNOWN_DEPTH;

        if (effect->action == FRAME_STORE) {
                if (effect->reg != TRACKED_SP && !reg->is_changed && !reg->saved_depth &&
                    depth > ENTRY_DEPTH)
                        reg->saved_depth = depth;
        } else if (effect->reg == TRACKED_SP) {
                move_stack_pointer(state, value);
        } else if (effect->action == FRAME_LOAD && reg->saved_depth && reg->saved_depth == depth) {
                *reg = (struct register_state){ .depth = UNKNOWN_DEPTH };
        } else {
                reg->depth = value;
                reg->is_changed = true;
        }
}

void frame_state_apply(struct frame_state *state, const struct frame_effects *effects)
{
        for (size_t i = 0; i < effects->count; i++)
                apply_effect(state, &effects->items[i]);
}

bool frame_state_merge(struct frame_state *state, const struct frame_state *other)
{
        bool has_lost = false;

        for (size_t i = 0; i < TRACKED_COUNT; i++) {
                struct register_state ours = state->registers[i], theirs = other->registers[i];
                struct register_state both = {
                        .depth = ours.depth == theirs.depth ? ours.depth : UNKNOWN_DEPTH,
                        .saved_depth =
                                ours.saved_depth == theirs.saved_depth ? ours.saved_depth : 0,
                        .is_changed = ours.is_changed || theirs.is_changed,
                };

                has_lost |= both.depth != ours.depth || both.saved_depth != ours.saved_depth ||
                            both.is_changed != ours.is_changed;
                state->registers[i] = both;
        }
        return has_lost;
}

static bool is_lost(const struct register_state *reg)
{
        return reg->is_changed && !reg->saved_depth;
}

/* The register to find the CFA from, or UNTRACKED. */
static enum tracked_register cfa_register_of(const struct frame_state *state)
{
#ifdef UNWIND_X86_64
        /* A frame pointer also holds where callees take their arguments off the stack, as V8's do.
         */
        const struct register_state *fp = &state->registers[TRACKED_FP];
        if (fp->depth == 2 * ENTRY_DEPTH && fp->saved_depth == fp->depth)
                return TRACKED_FP;
#endif

        for (enum tracked_register reg = TRACKED_SP; reg <= TRACKED_BASE; reg++)
                if (state->registers[reg].depth != UNKNOWN_DEPTH)
                        return reg;
        return UNTRACKED;
}

bool frame_states_agree(const struct frame_state *a, const struct frame_state *b)
{
        enum tracked_register base = cfa_register_of(a);
        if (base == UNTRACKED || a->registers[base].depth != b->registers[base].depth)
                return false;

        for (size_t i = TRACKED_FP; i < TRACKED_COUNT; i++) {
                const struct register_state *ours = &a->registers[i], *theirs = &b->registers[i];

                if (ours->saved_depth != theirs->saved_depth &&
                    (ours->saved_depth || theirs->is_changed))
                        return false;
        }
        return true;
}

bool frame_state_is_empty(const struct frame_state *state)
{
        return state->registers[TRACKED_SP].depth == ENTRY_DEPTH &&
               !state->registers[TRACKED_LINK].is_changed;
}

bool frame_state_can_call(const struct frame_state *state)
{
        int32_t depth = state->registers[TRACKED_SP].depth;

#ifdef UNWIND_ARM64
        if (!state->registers[TRACKED_LINK].saved_depth)
                return false;
#endif
        return depth != UNKNOWN_DEPTH && depth % CALL_ALIGNMENT == 0;
}

bool frame_state_preserves_registers(const struct frame_state *state)
{
        return !is_lost(&state->registers[TRACKED_FP]) && !is_lost(&state->registers[TRACKED_BASE]);
}

static struct unwind_place place_of(const struct register_state *reg)
{
        if (reg->saved_depth)
                return (struct unwind_place){ .how = PLACE_AT_CFA, .offset = -reg->saved_depth };
        return (struct unwind_place){ .how = reg->is_changed ? PLACE_UNKNOWN : PLACE_UNCHANGED };
}

struct unwind_rule frame_state_rule(const struct frame_state *state)
{
        static const uint8_t numbers[] = {
                [TRACKED_SP] = REGISTER_SP,
                [TRACKED_FP] = REGISTER_FP,
                [TRACKED_BASE] = REGISTER_BASE,
        };
        const struct register_state *link = &state->registers[TRACKED_LINK];
        int32_t sp_depth = state->registers[TRACKED_SP].depth;
        enum tracked_register base = cfa_register_of(state);

        if (base == UNTRACKED || is_lost(link) ||
            (sp_depth != UNKNOWN_DEPTH && sp_depth < ENTRY_DEPTH))
                return (struct unwind_rule){ .kind = UNWIND_NO_INFORMATION };

        struct unwind_rule rule = UNWIND_RULE_ENTRY;
        rule.cfa_register = numbers[base];
        rule.cfa_offset = state->registers[base].depth;
        rule.clobbered = REGISTERS_CALLEE_SAVED;
        rule.fp = place_of(&state->registers[TRACKED_FP]);
        rule.base = place_of(&state->registers[TRACKED_BASE]);
        if (link->saved_depth)
                rule.return_address = place_of(link);
        return rule;
}
