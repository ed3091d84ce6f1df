/* Walks the stack of each interpreter that the current process has. A language has two functions.
 * Its `begin` sets `next` to the innermost frame. Its `step` adds that frame unless it is of no
 * interest, moves `next` on, and returns false if the memory made no sense.
 *
 * Linux 6.1 allows a chain of 8 calls, and these use them all. Test each change there. */
#pragma once

#include "bpf/runtimes/octave.bpf.h"
#include "bpf/runtimes/python.bpf.h"
#include "bpf/runtimes/r.bpf.h"

enum {
        SCRIPT_MOST_STEPS = 4 * SCRIPT_MAX_FRAMES,
        SCRIPT_TEXT_BUDGET = 256 << 10,
};

static __always_inline int begin_language(struct live_walk *walk, __u64 language)
{
        if (language == SCRIPT_PYTHON)
                return python_begin(walk);
        return language == SCRIPT_R ? r_begin(walk) : octave_begin(walk);
}

static __always_inline bool step_language(struct live_walk *walk, __u64 language)
{
        if (language == SCRIPT_PYTHON)
                return python_step(walk);
        return language == SCRIPT_R ? r_step(walk) : octave_step(walk);
}

static long script_callback(__u32 index, struct live_walk **context)
{
        struct live_walk *walk = *context;
        struct script_walk *script = &walk->script;
        if (script->stack.depth >= SCRIPT_MAX_FRAMES)
                return true;

        /* Brent's way to find a cycle: `earlier` moves up at each power of two. */
        if ((index & (index - 1)) == 0)
                script->earlier = script->next;

        script->frame = (struct script_frame){ 0 };
        if (!step_language(walk, script->language) || script->next == script->earlier)
                script->end = SCRIPT_UNREADABLE;
        else if (!script->next)
                script->end = SCRIPT_WHOLE;
        return script->end != SCRIPT_CONTINUES;
}

/* Returns 1 if the interpreter has not set the variable yet. */
GLOBAL int resolve_variable(struct script_reader *reader, __u64 index, __u64 bias)
{
        if (!reader || index >= SCRIPT_VARIABLE_COUNT)
                return 1;

        const struct script_variable *variable = &reader->layout.variables[index];
        __u64 *value = &reader->variables[index];
        if (!variable->address)
                return 0;

        *value = bias + variable->address;
        if (variable->loads > 0)
                bpf_probe_read_user(value, sizeof(*value), (const void *)*value);
        if (variable->loads > 1)
                bpf_probe_read_user(value, sizeof(*value), (const void *)*value);
        return *value == 0;
}

/* Fills in a reader for this process. Fails until the interpreter has set its variables. */
static __always_inline bool prepare_reader(struct script_reader *reader, __u64 slot, __u64 bias)
{
        int unset = 0;

        bpf_probe_read_kernel(&reader->layout, sizeof(reader->layout),
                              &script_layouts[slot % SCRIPT_LAYOUT_SLOTS]);
#pragma nounroll
        for (int i = 0; i < SCRIPT_VARIABLE_COUNT; i++)
                unset |= resolve_variable(reader, i, bias);
        return !unset;
}

GLOBAL int walk_language(struct live_walk *walk, __u64 language, __u64 layout, __u64 bias)
{
        if (!walk || language >= SCRIPT_LANGUAGE_COUNT || !layout)
                return 0;

        struct script_walk *script = &walk->script;
        struct script_reader *reader = &script->readers[language];
        __u64 owner = mix(script->seed, bias + layout);
        if (reader->owner != owner)
                reader->owner = prepare_reader(reader, layout - 1, bias) ? owner : 0;
        if (!reader->owner)
                return 0;

        __u32 depth_before = script->stack.depth;
        script->language = language;
        script->next = 0;
        script->end = begin_language(walk, language);
        if (script->end == SCRIPT_CONTINUES)
                bpf_loop(SCRIPT_MOST_STEPS, script_callback, &walk, 0);

        if (script->end == SCRIPT_CONTINUES)
                script->end = SCRIPT_TOO_DEEP;
        if (script->end == SCRIPT_UNREADABLE)
                script->stack.depth = depth_before;

        script->stack.parts[language].depth = script->stack.depth - depth_before;
        script->stack.parts[language].end = script->end;
        script->hash = mix(script->hash, script->end);
        return 0;
}

/* Comes before the native walk, which then keeps its stack pointers, and continues the hash. */
static __always_inline void walk_scripts(struct live_walk *walk, struct task_mark *process)
{
        struct script_walk *script = &walk->script;
        const struct script_process *loaded =
                bpf_map_lookup_elem(&script_processes, &walk->message.key.pid);
        if (!loaded || !process)
                return;

        if (!process->script_secret)
                process->script_secret = (__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();

        walk->has_scripts = true;
        script->seed = mix(process->script_secret, control.text_edition);
        script->hash = 1;
        script->budget = SCRIPT_TEXT_BUDGET;
        __builtin_memset(&script->stack, 0, __builtin_offsetof(struct script_stack, frames));
        script->stack.uid = (__u32)bpf_get_current_uid_gid();

        for (int i = 0; i < SCRIPT_LANGUAGE_COUNT; i++)
                walk_language(walk, i, loaded->interpreters[i].layout,
                              loaded->interpreters[i].bias);
        walk->message.key.user_stack = script->hash;
}

/* As ring_send(), with any script frames after the first `words` of the message's frames. */
GLOBAL int send_with_scripts(struct live_walk *walk, __u64 type, __u64 words, bool is_urgent)
{
        if (!walk || words > SAMPLER_NATIVE_WORDS)
                return false;

        struct sample_message *message = &walk->message;
        if (!walk->has_scripts)
                return ring_send(message, type, words, is_urgent);

        __u64 depth = walk->script.stack.depth, native_depth = message->user_depth;
        if (depth > SCRIPT_MAX_FRAMES || native_depth > UNWIND_MAX_FRAMES)
                return false;

        __u64 *tail = &message->frames[words], stack_words = script_stack_words(depth);
        bpf_probe_read_kernel(tail, stack_words * sizeof(__u64), &walk->script.stack);
        bpf_probe_read_kernel(tail + stack_words, native_depth * sizeof(__u64),
                              walk->script.stack_pointers);

        message->script_start = words + 1;
        bool is_sent = ring_send(message, type, words + stack_words + native_depth, is_urgent);
        message->script_start = 0;
        return is_sent;
}
