/* Where code has no rules, not even inferred ones, the caller is guessed: from the top of the stack
 * for a leaf without a frame, or from the frame pointer. A guess has to agree with the call
 * instruction that it leads to. If the walk then fails to reach a root, every frame since the guess
 * is dropped. */

#include "daemon/recorder/stacks/copy_walk.h"

#include <assert.h>

#include "daemon/recorder/stacks/call_site.h"
#include "lib/unwind/unwind_step.h"

struct unwind_memory {
        struct stack_copy copy;
        struct second_stack second;
        bool was_exceeded;
};

struct copy_walk {
        struct unwind_rows *rows;
        const struct process *process;
        uint64_t time_ns;
        struct unwind_state state;
        struct unwind_memory memory;
        bool is_on_chain;     /* the last step left the frame pointer at this frame's own record */
        size_t certain_depth; /* how many frames came before the first guess, or 0 if there is none
                               */
};

static const struct unwind_rule frame_pointer_rule = UNWIND_RULE_FRAME_POINTER;
static const struct unwind_rule trampoline_rule = UNWIND_RULE_TRAMPOLINE;
static const struct unwind_rule entry_rule = UNWIND_RULE_ENTRY;

/* For a leaf that has no frame, but may have used any register. */
static struct unwind_rule frameless_rule(void)
{
        struct unwind_rule rule = UNWIND_RULE_ENTRY;

        rule.base.how = PLACE_UNKNOWN;
        rule.clobbered = REGISTERS_CALLEE_SAVED;
        return rule;
}

/* Returns an offset beyond the copy if the address is not in it. */
static uint64_t offset_in_copy(const struct unwind_memory *memory, uint64_t address)
{
        const struct second_stack *second = &memory->second;

        if (address - second->start < second->size)
                return address - second->start + second->copied_to - memory->copy.start;
        return second->size && address >= second->copied_to ? UINT64_MAX
                                                            : address - memory->copy.start;
}

static bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value)
{
        const size_t page_size = 4096;
        uint64_t offset = offset_in_copy(memory, address);
        if (address % 8 != 0)
                return false;
        if (offset >= memory->copy.size) {
                memory->was_exceeded = true;
                return false;
        }

        /* A page of zeroes stands for one that could not be read. */
        const uint8_t *page = memory->copy.bytes + offset / page_size * page_size;
        memcpy(value, memory->copy.bytes + offset, sizeof(*value));
        return *value != 0 || page[0] != 0 || memcmp(page, page + 1, page_size - 1) != 0;
}

static const struct mapping *find_mapping(const struct copy_walk *walk, uint64_t address)
{
        return address_space_find(&walk->process->space, address, walk->time_ns);
}

static struct call_site call_before(const struct copy_walk *walk, uint64_t return_address)
{
        const struct mapping *mapping = find_mapping(walk, return_address - 1);
        uint8_t before[CALL_SITE_BYTES];

        /* Generated code is not ours to read. */
        if (mapping && !mapping->binary)
                return (struct call_site){ .kind = CALL_INDIRECT };
        if (!mapping || pread(mapping->binary->named.subject.fd, before, sizeof(before),
                              (off_t)(mapping_file_offset(mapping, return_address) -
                                      sizeof(before))) != sizeof(before))
                return (struct call_site){ .kind = CALL_NONE };
        return call_site_decode(before, return_address);
}

/* How far `address` is into the function that the call enters, or UINT64_MAX if it cannot be in
 * it. That function must have no unwind information either. */
static uint64_t distance_into_callee(const struct copy_walk *walk, struct call_site call,
                                     uint64_t address)
{
        const uint64_t largest_function = 64 << 10;
        if (call.kind != CALL_DIRECT || address - call.target > largest_function)
                return UINT64_MAX;

        const struct mapping *mapping = find_mapping(walk, call.target);
        bool is_bare =
                mapping && mapping->binary && address < mapping->end &&
                unwind_rows_find(walk->rows, mapping, call.target).kind == UNWIND_NO_INFORMATION;
        return is_bare ? address - call.target : UINT64_MAX;
}

/* A possible caller: the state after a step by `rule`, and the call that would lead back. */
struct guess {
        struct unwind_state state;
        struct call_site call;
        bool is_readable;
};

static struct guess guess_by(struct copy_walk *walk, struct unwind_rule rule)
{
        struct guess guess = { .state = walk->state };

        guess.is_readable = unwind_step(&guess.state, &rule, &walk->memory) == STACK_CONTINUES;
        if (guess.is_readable)
                guess.call = call_before(walk, guess.state.pc);
        return guess;
}

/* Whether the guess from the top of the stack is better than that from the frame record. */
static bool is_frameless(const struct copy_walk *walk, const struct guess *top,
                         const struct guess *record)
{
        uint64_t by_record = distance_into_callee(walk, record->call, walk->state.pc);

        if (top->call.kind == CALL_DIRECT)
                return distance_into_callee(walk, top->call, walk->state.pc) < by_record;
#ifdef UNWIND_ARM64
        /* In a function with a frame, the link register holds the return address that is also in
         * the record, or is left over from the function's last call. */
        if (top->state.pc == record->state.pc || record->call.kind != CALL_DIRECT)
                return false;
#endif
        return top->call.kind == CALL_INDIRECT && record->call.kind != CALL_NONE &&
               distance_into_callee(walk, record->call, top->state.pc) <= by_record;
}

/* Whether a return address lies below the frame record, which may then be an ancestor's. */
static bool may_skip_callers(struct copy_walk *walk)
{
        for (__u64 address = walk->state.registers[REGISTER_SP], word;
             address < walk->state.registers[REGISTER_FP]; address += 8)
                if (unwind_read(&walk->memory, address, &word) &&
                    call_before(walk, word).kind != CALL_NONE)
                        return true;
        return false;
}

/* Whether the record that the frame pointer leads to is this frame's, and not an ancestor's. */
static bool owns_record(struct copy_walk *walk, const struct guess *record)
{
        /* Go starts a stack with a return address that no call made, and a null frame pointer. */
        if (record->call.kind == CALL_NONE)
                return record->is_readable && walk->is_on_chain &&
                       record->state.registers[REGISTER_FP] == 0;

        return walk->is_on_chain ||
               distance_into_callee(walk, record->call, walk->state.pc) != UINT64_MAX ||
               !may_skip_callers(walk);
}

static enum stack_end guess_caller(struct copy_walk *walk)
{
        if (walk->is_on_chain && walk->state.registers[REGISTER_FP] == 0 &&
            call_before(walk, walk->state.pc).kind == CALL_NONE)
                return STACK_WHOLE;

        struct guess record = { 0 }, top = { 0 };
        if (unwind_frame_pointer_is_plausible(&walk->state))
                record = guess_by(walk, frame_pointer_rule);
        if (!walk->state.is_return_address)
                top = guess_by(walk, frameless_rule());

        if (is_frameless(walk, &top, &record)) {
                walk->state = top.state;
                walk->is_on_chain = record.is_readable;
        } else if (owns_record(walk, &record)) {
                walk->state = record.state;
                walk->is_on_chain = true;
        } else {
                return STACK_NO_INFORMATION;
        }
        return STACK_CONTINUES;
}

/* An interrupted trampoline may or may not have aligned the stack. The return address is in one of
 * two words, and the other may hold a stale one. */
static enum stack_end leave_trampoline(struct copy_walk *walk)
{
        walk->is_on_chain = false;
        if (walk->state.is_return_address)
                return unwind_step(&walk->state, &trampoline_rule, &walk->memory);

        struct guess before = guess_by(walk, entry_rule), after = guess_by(walk, trampoline_rule);
        if ((before.call.kind == CALL_INDIRECT) == (after.call.kind == CALL_INDIRECT))
                return STACK_NO_INFORMATION;

        walk->state = before.call.kind == CALL_INDIRECT ? before.state : after.state;
        return STACK_CONTINUES;
}

/* The same as BPF does, so that a stack does not depend on who walked it. */
static enum stack_end leave_generated_code(struct copy_walk *walk, const struct mapping *mapping)
{
        enum unwind_code code = unwind_rows_generated_code(walk->rows, walk->process, mapping);
        if (code == UNWIND_CODE_TRAMPOLINES)
                return leave_trampoline(walk);
        if (code != UNWIND_CODE_WITH_FRAME_POINTERS ||
            !unwind_frame_pointer_is_plausible(&walk->state))
                return STACK_NO_INFORMATION;

        walk->is_on_chain = true;
        return unwind_step(&walk->state, &frame_pointer_rule, &walk->memory);
}

/* For a breakpoint on a return instruction. The address after it is padding, or the start of
 * another function that may just have been called. */
static bool place_at_return(struct copy_walk *walk, struct unwind_rule before,
                            struct unwind_rule after)
{
        struct call_site call = guess_by(walk, before).call;
        if (call.kind == CALL_DIRECT && call.target == walk->state.pc)
                return true;

        walk->state.pc--;
        return call.kind == CALL_DIRECT || after.kind != UNWIND_REGISTER;
}

/* Puts the program counter before or after the instruction under a breakpoint, whichever leads to a
 * caller. Returns false if that does not tell. */
static bool place_at_breakpoint(struct copy_walk *walk)
{
        uint64_t pc = walk->state.pc;
        const struct mapping *mapping = find_mapping(walk, pc);
        const uint8_t breakpoint = 0xcc, plain_return = 0xc3;
        uint8_t own;

        /* The byte may be the file's own: instructions can end in it, and functions are padded with
         * it. */
        if (!mapping || !mapping->binary || pc == mapping->start ||
            pread(mapping->binary->named.subject.fd, &own, 1,
                  (off_t)mapping_file_offset(mapping, pc - 1)) != 1 ||
            own == breakpoint)
                return true;

        struct unwind_rule before = unwind_rows_find(walk->rows, mapping, pc - 1),
                           after = unwind_rows_find(walk->rows, mapping, pc);
        bool is_alike = memcmp(&before, &after, sizeof(before)) == 0;
        if (before.kind == UNWIND_REGISTER && own == plain_return &&
            (is_alike || after.kind != UNWIND_REGISTER))
                return place_at_return(walk, before, after);
        if (before.kind != UNWIND_REGISTER || after.kind != UNWIND_REGISTER || is_alike)
                return true;

        struct guess not_run = guess_by(walk, before), run = guess_by(walk, after);
        if (not_run.call.kind == CALL_NONE)
                return run.call.kind != CALL_NONE;

        walk->state.pc--;
        return run.call.kind == CALL_NONE ||
               run.state.registers[REGISTER_SP] == not_run.state.registers[REGISTER_SP];
}

/* By convention a null return address ends a stack. That is not believed after a guess, or on a
 * chain of frame pointers. */
static bool is_null_root(const struct copy_walk *walk)
{
        return walk->state.is_return_address && walk->state.pc == 0 && !walk->is_on_chain &&
               !walk->certain_depth;
}

/* Moves to the caller of the frame in `mapping`, which is the last of `depth` so far. */
static enum stack_end leave_frame(struct copy_walk *walk, const struct mapping *mapping,
                                  size_t depth)
{
        walk->memory.was_exceeded = false;
        if (!mapping)
                return is_null_root(walk) ? STACK_WHOLE : STACK_NO_MAPPING;
        if (!mapping->binary)
                return leave_generated_code(walk, mapping);

        struct unwind_rule rule =
                unwind_rows_find(walk->rows, mapping, unwind_address(&walk->state));
        if (rule.kind == UNWIND_NO_INFORMATION) {
                if (!walk->certain_depth)
                        walk->certain_depth = depth;
                return guess_caller(walk);
        }

        walk->is_on_chain = false;
        return unwind_step(&walk->state, &rule, &walk->memory);
}

static void add_frame(const struct copy_walk *walk, uint64_t address, struct walked_frames *out,
                      size_t *depth)
{
        out->addresses[*depth] = address;
        out->stack_pointers[(*depth)++] = walk->state.registers[REGISTER_SP];
}

void copy_walk_finish(struct unwind_rows *rows, const struct process *process,
                      struct sample *sample, struct walked_frames *out)
{
        struct copy_walk walk = {
                .rows = rows,
                .process = process,
                .time_ns = sample->first_ns,
                .state = sample->state,
                .memory = { .copy = sample->copy, .second = sample->state.second },
        };
        size_t depth = sample->user.count;
        enum stack_end end = STACK_CONTINUES;

        assert(sample->end == STACK_CONTINUES);
        assert(depth <= UNWIND_MAX_FRAMES);

        if (depth > 0) {
                const struct mapping *last = find_mapping(&walk, sample->user.items[depth - 1]);
                walk.is_on_chain = last && !last->binary &&
                                   unwind_rows_generated_code(rows, process, last) ==
                                           UNWIND_CODE_WITH_FRAME_POINTERS;
                memcpy(out->addresses, sample->user.items, depth * sizeof(uint64_t));
        }
        if (sample->scripts) {
                memcpy(out->stack_pointers, sample->stack_pointers, depth * sizeof(uint64_t));
                sample->stack_pointers = out->stack_pointers;
        }

        if (walk.state.follows_breakpoint && !place_at_breakpoint(&walk)) {
                add_frame(&walk, walk.state.pc, out, &depth);
                end = STACK_IN_PROBE;
        }

        while (end == STACK_CONTINUES && depth < UNWIND_MAX_FRAMES) {
                uint64_t address = unwind_address(&walk.state);
                const struct mapping *mapping = find_mapping(&walk, address);

                if (mapping || depth == 0)
                        add_frame(&walk, address, out, &depth);
                end = leave_frame(&walk, mapping, depth);
        }

        if (end == STACK_CONTINUES) {
                end = STACK_TOO_DEEP;
        } else if (end != STACK_WHOLE && walk.certain_depth) {
                end = STACK_NO_INFORMATION;
                depth = walk.certain_depth;
        } else if (end == STACK_UNREADABLE && walk.memory.was_exceeded) {
                end = STACK_COPY_TOO_SHORT;
        }

        sample->user = (struct addresses){ out->addresses, depth };
        sample->end = end;
}
