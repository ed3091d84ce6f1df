/* Octave's frames: its call stack, which is a std::deque of shared pointers, as libstdc++ lays that
 * out. */
#pragma once

#include "bpf/runtimes/script_read.bpf.h"

enum {
        OCTAVE_ENTRY_SIZE = 16,
        OCTAVE_BLOCK_SIZE = 512,
        OCTAVE_VTABLE_HEAD = 16, /* an object points this far into its class's table */
};

struct deque_iterator {
        __u64 entry;
        __u64 block;
        __u64 block_end;
        __u64 block_slot; /* in the array of blocks */
};

#define OCTAVE(walk) (&(walk)->script.readers[SCRIPT_OCTAVE].layout.octave)
#define OCTAVE_VARIABLE(walk, name) ((walk)->script.readers[SCRIPT_OCTAVE].variables[name])

/* Moves from an entry to its caller's. */
static __always_inline void octave_move_on(struct script_walk *script)
{
        if (script->next == script->octave.first) {
                script->next = 0;
                return;
        }
        if (script->next == script->octave.block) {
                script->octave.block_slot -= sizeof(__u64);
                script->octave.block = script_word(script, script->octave.block_slot);
                script->next = script->octave.block + OCTAVE_BLOCK_SIZE;
        }
        script->next -= OCTAVE_ENTRY_SIZE;
}

/* Nothing here tells which thread runs Octave. The recorder sees that in the native frames. */
GLOBAL int octave_begin(struct live_walk *walk)
{
        if (!walk)
                return SCRIPT_NOT_WALKED;

        struct script_walk *script = &walk->script;
        const struct deque_iterator *begin = (const void *)script->object, *end = begin + 1;
        __u64 interpreter = script_word(script, OCTAVE_VARIABLE(walk, OCTAVE_INSTANCE));
        if (!interpreter || !script_read(script, interpreter + OCTAVE(walk)->interpreter_frames,
                                         2 * sizeof(struct deque_iterator)))
                return SCRIPT_NOT_WALKED;
        if (end->block_end - end->block != OCTAVE_BLOCK_SIZE)
                return SCRIPT_UNREADABLE;

        script->octave.first = begin->entry;
        script->octave.block = end->block;
        script->octave.block_slot = end->block_slot;
        script->next = end->entry;
        octave_move_on(script);
        return script->next ? SCRIPT_CONTINUES : SCRIPT_WHOLE;
}

/* A std::string begins with the address of its characters, and their number. */
GLOBAL __u64 octave_read_string(struct live_walk *walk, __u64 address)
{
        if (!walk || !script_read(&walk->script, address, 2 * sizeof(__u64)))
                return 0;

        text_begin(walk);
        text_add(walk, walk->script.object[0], walk->script.object[1]);
        return text_finish(walk);
}

static __always_inline bool octave_is(const struct live_walk *walk, __u64 vtable,
                                      enum octave_variable class)
{
        return vtable == OCTAVE_VARIABLE(walk, class) + OCTAVE_VTABLE_HEAD;
}

GLOBAL int octave_step(struct live_walk *walk)
{
        if (!walk)
                return false;

        const struct octave_layout *layout = OCTAVE(walk);
        struct script_walk *script = &walk->script;
        __u64 address = script_word(script, script->next);

        octave_move_on(script);
        if (!script_read(script, address, layout->frame_line + sizeof(__u64)))
                return false;

        __u64 vtable = script->object[0], function_offset;
        bool is_compiled = octave_is(walk, vtable, OCTAVE_COMPILED_FRAME);
        if (is_compiled)
                function_offset = layout->compiled_frame_function;
        else if (octave_is(walk, vtable, OCTAVE_FUNCTION_FRAME))
                function_offset = layout->function_frame_function;
        else if (octave_is(walk, vtable, OCTAVE_SCRIPT_FRAME))
                function_offset = layout->script_frame_function;
        else
                return octave_is(walk, vtable, OCTAVE_SCOPE_FRAME);

        __u64 function = script_word(script, address + function_offset);
        if (is_compiled) {
                bool is_builtin = octave_is(walk, script_word(script, function), OCTAVE_BUILTIN);
                script->frame.kind = is_builtin ? SCRIPT_FRAME_BUILTIN : SCRIPT_FRAME_EXTENSION;
        } else {
                script->frame.position = (__s32)script_field(script, layout->frame_line);
                script->frame.file = octave_read_string(walk, function + layout->function_file);
        }

        script->frame.name = octave_read_string(walk, function + layout->function_name);
        script_add_frame(walk);
        return true;
}
