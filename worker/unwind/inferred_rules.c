#include "worker/unwind/inferred_rules.h"

#include "worker/unwind/frame_state.h"

enum {
        STEPS_FOR_EACH_INSTRUCTION = 64,
        FUNCTION_ALIGNMENT = 16,
        LONGEST_ENTRY_POINT = 32, /* instructions */
};

enum standing {
        UNREACHED,
        TENTATIVE, /* reached by the hypothesis that is being tested */
        SETTLED,
};

enum verdict {
        REFUTED,
        UNDECIDED,
        PROVED,
};

/* One instruction. */
struct node {
        struct instruction instruction;
        struct frame_effects effects;
        struct frame_state state; /* before it, unless it is UNREACHED */
        enum standing standing;
        bool is_called;
        bool is_pointed_to;      /* some instruction takes its address */
        bool may_begin_function; /* that has been put to the test, and not refuted */
};

struct inference {
        VECTOR(struct node) nodes;
        struct hashmap dead_ends; /* the addresses of functions that never return */
        size_t steps_left;
        bool has_failed; /* for want of memory */

        /* Of the hypothesis that is being tested. */
        VECTOR(struct node *) reached, pending;
        bool is_of_function; /* it starts with no frame */
        enum verdict verdict;
};

static void inference_free(struct inference *inference)
{
        vector_free(&inference->nodes);
        hashmap_free(&inference->dead_ends);
        vector_free(&inference->reached);
        vector_free(&inference->pending);
}

static uint64_t end_of(const struct node *node)
{
        return node->instruction.address + node->instruction.length;
}

static struct node *node_at(const struct inference *inference, uint64_t address)
{
        size_t count = vector_count_up_to(&inference->nodes, instruction.address, address);
        struct node *node = count ? &inference->nodes.items[count - 1] : NULL;

        return node && node->instruction.address == address ? node : NULL;
}

/* The instruction that follows in memory, or NULL. */
static struct node *next_of(const struct inference *inference, struct node *node)
{
        bool has_next = node != vector_last(&inference->nodes) &&
                        node[1].instruction.address == end_of(node);
        return has_next ? node + 1 : NULL;
}

/* Some linkers fill the space before a function with zeroes. On x86 an odd number of them would be
 * decoded together with its first bytes. */
static size_t count_zero_padding(const uint8_t *bytes, size_t size, uint64_t address)
{
        size_t length = MIN(FUNCTION_ALIGNMENT - address % FUNCTION_ALIGNMENT, size);

        for (size_t i = 0; i < length; i++)
                if (bytes[i] != 0)
                        return 0;
        return length;
}

static int decode(struct inference *inference, struct disassembler *disassembler,
                  const struct bare_code *code)
{
        for (size_t at = 0; at < code->size;) {
                const uint8_t *bytes = code->bytes + at;
                uint64_t address = code->address + at;
                size_t zeroes = count_zero_padding(bytes, code->size - at, address);
                struct node node = { 0 };

                if (zeroes > 0) {
                        node.instruction = (struct instruction){ .address = address,
                                                                 .kind = INSTRUCTION_TRAP,
                                                                 .length = zeroes };
                        node.effects.is_padding = true;
                } else {
                        node.instruction = disassembler->decode(
                                disassembler, bytes, code->size - at, address, /* text= */ NULL);
                        frame_effects_decode(&node.instruction, bytes, &node.effects);
                }

                if (vector_push(&inference->nodes, node) < 0)
                        return -ENOMEM;
                at += node.instruction.length;
        }
        return 0;
}

static void mark_references(struct inference *inference)
{
        vector_foreach(node, &inference->nodes) {
                bool is_call = node->instruction.kind == INSTRUCTION_CALL;
                uint64_t address = is_call ? node->instruction.target : node->effects.constant;
                struct node *target = address ? node_at(inference, address) : NULL;

                if (target && is_call)
                        target->is_called = true;
                else if (target)
                        target->is_pointed_to = true;
        }
}

/* The first instruction after a call and any padding, or NULL. */
static const struct node *code_after(const struct inference *inference, struct node *call)
{
        struct node *next = next_of(inference, call);

        while (next && next->effects.is_padding && !next->is_called)
                next = next_of(inference, next);
        return next;
}

/* A function such as __stack_chk_fail() shows that it never returns wherever a call of it is the
 * last instruction before another function. */
static void find_dead_ends(struct inference *inference)
{
        vector_foreach(node, &inference->nodes) {
                if (node->instruction.kind != INSTRUCTION_CALL || !node->instruction.has_target)
                        continue;

                const struct node *next = code_after(inference, node);
                if (next && next->is_called)
                        inference->has_failed |=
                                hashmap_put(&inference->dead_ends, node->instruction.target,
                                            /* value= */ true) < 0;
        }
}

/* Notes a fact that proves the hypothesis if it holds, and refutes it if it does not. */
static void judge(struct inference *inference, bool holds)
{
        if (inference->verdict != REFUTED)
                inference->verdict = holds ? PROVED : REFUTED;
}

static void queue(struct inference *inference, struct node *node, const struct frame_state *state)
{
        if (node->standing == UNREACHED) {
                node->state = *state;
                node->standing = TENTATIVE;
                inference->has_failed |= vector_push(&inference->reached, node) < 0;
        } else if (!frame_state_merge(&node->state, state)) {
                return;
        }
        inference->has_failed |= vector_push(&inference->pending, node) < 0;
}

/* Follows an edge. `node` is NULL for code that was not decoded, which tells nothing. */
static void reach(struct inference *inference, struct node *node, const struct frame_state *state)
{
        if (!node)
                return;

        if (node->is_called)
                judge(inference, frame_state_is_empty(state));
        else if (node->standing == SETTLED)
                judge(inference, frame_states_agree(&node->state, state));
        else
                queue(inference, node, state);
}

static bool may_return(const struct inference *inference, struct node *call)
{
        const struct node *next = code_after(inference, call);

        return next && !next->is_called && !next->may_begin_function &&
               !hashmap_get(&inference->dead_ends, call->instruction.target);
}

/* Code that is known to be a function may have conventions of its own. Other code has to keep to
 * the ABI, which the middle of a function soon fails to do. */
static void follow(struct inference *inference, struct node *node, bool must_keep_to_abi)
{
        const struct instruction *instruction = &node->instruction;
        bool is_call = instruction->kind == INSTRUCTION_CALL;
        struct frame_state after = node->state;

        frame_state_apply(&after, &node->effects);
        if (instruction->kind == INSTRUCTION_UNKNOWN ||
            frame_state_rule(&node->state).kind == UNWIND_NO_INFORMATION ||
            frame_state_rule(&after).kind == UNWIND_NO_INFORMATION ||
            (must_keep_to_abi && (!frame_state_preserves_registers(&after) ||
                                  (is_call && frame_state_is_empty(&node->state))))) {
                inference->verdict = REFUTED;
                return;
        }

        if (instruction->kind == INSTRUCTION_RETURN)
                judge(inference, frame_state_is_empty(&after));
        if (is_call && inference->is_of_function && frame_state_can_call(&node->state))
                judge(inference, /* holds= */ true);

        if (!is_call && instruction->has_target)
                reach(inference, node_at(inference, instruction->target), &after);
        if (is_call ? may_return(inference, node) : instruction_falls_through(instruction))
                reach(inference, next_of(inference, node), &after);
}

/* Tests the hypothesis that `start` is reached with `state`, and settles the code that follows from
 * it if the verdict is at least `needed`. */
static enum verdict test(struct inference *inference, struct node *start, struct frame_state state,
                         enum verdict needed)
{
        inference->is_of_function = frame_state_is_empty(&state);
        inference->verdict = UNDECIDED;
        inference->reached.count = inference->pending.count = 0;
        queue(inference, start, &state);

        while (inference->pending.count > 0 && inference->verdict != REFUTED) {
                if (inference->steps_left == 0 || inference->has_failed) {
                        inference->verdict = REFUTED;
                        break;
                }

                inference->steps_left--;
                follow(inference, inference->pending.items[--inference->pending.count],
                       /* must_keep_to_abi= */ !start->is_called);
        }

        vector_foreach(node, &inference->reached)
                (*node)->standing = inference->verdict >= needed ? SETTLED : UNREACHED;
        return inference->verdict;
}

/* Whether it has no rule yet, and may be reached other than from the instruction before it. */
static bool is_candidate(const struct inference *inference, struct node *node)
{
        if (node->standing != UNREACHED || (node->effects.is_padding && !node->is_called))
                return false;
        if (node->is_called)
                return true;

        for (; node != inference->nodes.items && next_of(inference, node - 1); node--) {
                if (node[-1].instruction.kind == INSTRUCTION_CALL ||
                    !instruction_falls_through(&node[-1].instruction))
                        return true;
                if (!node[-1].effects.is_padding)
                        return false;
        }
        return true;
}

/* From the last to the first, so that what follows a function is known when it is tested. */
static void find_functions(struct inference *inference)
{
        for (size_t i = inference->nodes.count; i-- > 0;) {
                struct node *node = &inference->nodes.items[i];

                if (!is_candidate(inference, node))
                        continue;

                /* It may make a tail call to the function before it, which may end in a call. */
                node->may_begin_function = true;
                if (test(inference, node, frame_state_entry(),
                         node->is_called ? UNDECIDED : PROVED) == REFUTED)
                        node->may_begin_function = false;
        }
}

static bool is_switch(const struct node *node)
{
        return node->standing == SETTLED && node->instruction.kind == INSTRUCTION_JUMP &&
               !node->instruction.has_target && !frame_state_is_empty(&node->state);
}

/* The cases of a switch are reached through a table, with the frame of a jump nearby. They prove it
 * when they return, or join the rest of their function. */
static void find_cases(struct inference *inference, bool is_backward)
{
        size_t count = inference->nodes.count;
        const struct node *jump = NULL;

        for (size_t i = 0; i < count; i++) {
                struct node *node = &inference->nodes.items[is_backward ? count - 1 - i : i];

                if (node->is_called)
                        jump = NULL;
                if (jump && is_candidate(inference, node))
                        test(inference, node, jump->state, PROVED);
                if (is_switch(node))
                        jump = node;
        }
}

/* A function that only jumps on, such as a wrapper of a callback, offers no proof. That its address
 * is taken has to do. */
static void find_stubs(struct inference *inference)
{
        vector_foreach(node, &inference->nodes)
                if (node->standing == UNREACHED && node->may_begin_function && node->is_pointed_to)
                        test(inference, node, frame_state_entry(), UNDECIDED);
}

/* A program's first instructions lead straight to a call, and have no caller. The entry point of a
 * plain library is just some function, which has its rules by now. */
static void add_entry_point(struct page_rules *page, const struct inference *inference,
                            uint64_t address)
{
        struct node *node = node_at(inference, address);

        for (size_t i = 0; node && node->standing == UNREACHED && i < LONGEST_ENTRY_POINT; i++) {
                if (node->instruction.kind == INSTRUCTION_CALL)
                        page_rules_set(page, address, end_of(node),
                                       (struct unwind_rule){ .kind = UNWIND_ROOT });
                if (node->instruction.kind != INSTRUCTION_OTHER)
                        return;
                node = next_of(inference, node);
        }
}

static int open_disassembler(struct disassembler **out, struct error *err)
{
#ifdef UNWIND_X86_64
        return disassembler_new_x86_64(out, err);
#else
        return disassembler_new_arm64(out, err);
#endif
}

int inferred_rules_add(struct page_rules *page, const bare_code_vector *code, uint64_t entry_point,
                       struct error *err)
{
        _cleanup_(inference_free) struct inference inference = { 0 };
        _cleanup_(disassembler_freep) struct disassembler *disassembler = NULL;

        int r = open_disassembler(&disassembler, err);
        if (r < 0)
                return r;

        vector_foreach(stretch, code)
                if (decode(&inference, disassembler, stretch) < 0)
                        return error_no_memory(err);

        inference.steps_left = inference.nodes.count * STEPS_FOR_EACH_INSTRUCTION;
        mark_references(&inference);
        find_dead_ends(&inference);
        find_functions(&inference);
        find_cases(&inference, /* is_backward= */ false);
        find_cases(&inference, /* is_backward= */ true);
        find_stubs(&inference);
        if (inference.has_failed)
                return error_no_memory(err);

        vector_foreach(node, &inference.nodes)
                if (node->standing == SETTLED)
                        page_rules_set(page, node->instruction.address, end_of(node),
                                       frame_state_rule(&node->state));
        if (entry_point)
                add_entry_point(page, &inference, entry_point);
        return 0;
}
