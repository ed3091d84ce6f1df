/* CPython's frames: a linked list that starts in the state of each thread. */
#pragma once

#include "bpf/runtimes/script_read.bpf.h"

enum {
        PYTHON_MOST_THREADS = 4096,
        PYTHON_OWNED_BY_C = 3, /* and above: a frame on the C stack, where C called Python */
        PYTHON_RETRY_NS = 20000000,
        PYTHON_SHORT_SEARCH = 16,
};

#define PYTHON(walk) (&(walk)->script.readers[SCRIPT_PYTHON].layout.python)
#define PYTHON_VARIABLE(walk, name) ((walk)->script.readers[SCRIPT_PYTHON].variables[name])

/* A thread's id is its pthread_t. That is the thread pointer on x86, and just below it on arm64. */
static __always_inline bool python_is_own_thread(struct live_walk *walk, __u64 next_thread)
{
        const __u64 largest_distance = 4096;
        struct task_struct *task = bpf_get_current_task_btf();

#ifdef UNWIND_ARM64
        /* The kernel learns the pointer only at a context switch. The main thread is listed last.
         */
        if (!next_thread && task->pid == task->tgid)
                return true;
#endif
        return THREAD_POINTER(task) - script_field(&walk->script, PYTHON(walk)->thread_id) <
               largest_distance;
}

/* Starts the walk at `python.thread` if that is the current thread's state and has a frame. If not,
 * moves on to the next state. */
GLOBAL int python_try_thread(struct live_walk *walk)
{
        if (!walk)
                return false;

        const struct python_layout *layout = PYTHON(walk);
        struct script_walk *script = &walk->script;
        bool is_readable = script_read(script, script->python.thread, layout->thread_id + 8);
        __u64 next_thread = script_field(script, layout->thread_next);

        if (is_readable && python_is_own_thread(walk, next_thread)) {
                __u64 cframe = script_field(script, layout->thread_cframe);

                script->python.cframe = cframe;
                script->next = layout->thread_frame
                                       ? script_field(script, layout->thread_frame)
                                       : script_word(script, cframe + layout->cframe_frame);
                if (script->next)
                        return true;
        }

        script->python.thread = next_thread;
        return false;
}

static long python_search_threads(__u32 index, struct live_walk **context)
{
        struct live_walk *walk = *context;
        struct script_walk *script = &walk->script;
        __u64 interpreter = script->python.interpreter;

        if (script->python.thread)
                return python_try_thread(walk) != 0;
        if (!interpreter)
                return true;

        script->python.thread =
                script_word(script, interpreter + PYTHON(walk)->interpreter_threads);
        script->python.interpreter =
                script_word(script, interpreter + PYTHON(walk)->interpreter_next);
        return false;
}

/* The state is found through the list of all threads, and not as the one that holds the GIL. So a
 * thread keeps its frames inside an extension that has released it. */
GLOBAL int python_begin(struct live_walk *walk)
{
        if (!walk)
                return SCRIPT_NOT_WALKED;

        struct script_walk *script = &walk->script;
        __u64 key = lasting_key(walk, (__u32)bpf_get_current_pid_tgid());
        struct script_cached *cached = script_cache(script, key);

        if (cached->key == key) {
                script->python.thread = cached->values[0];
                if (walk->message.time_ns < cached->values[1])
                        return SCRIPT_NOT_WALKED;
                if (script->python.thread && python_try_thread(walk))
                        return SCRIPT_CONTINUES;
        }

        script->python.thread = 0;
        script->python.interpreter = script_word(
                script, PYTHON_VARIABLE(walk, PYTHON_RUNTIME) + PYTHON(walk)->runtime_interpreters);
        long steps = bpf_loop(PYTHON_MOST_THREADS, python_search_threads, &walk, 0);

        /* A thread that has no state, as in a BLAS, does not search a long list at every sample. */
        bool should_wait = !script->next && steps > PYTHON_SHORT_SEARCH;
        cached->key = key;
        cached->values[0] = script->python.thread;
        cached->values[1] = should_wait ? walk->message.time_ns + PYTHON_RETRY_NS : 0;
        return script->next ? SCRIPT_CONTINUES : SCRIPT_NOT_WALKED;
}

static __always_inline bool python_has_type(struct live_walk *walk, enum python_variable type)
{
        return script_field(&walk->script, PYTHON(walk)->object_size - 8) ==
               PYTHON_VARIABLE(walk, type);
}

/* The text is one byte that gives the width of a character, and then the characters. */
GLOBAL __u64 python_read_str(struct live_walk *walk, __u64 address)
{
        if (!walk)
                return 0;

        const struct python_layout *layout = PYTHON(walk);
        struct script_walk *script = &walk->script;
        __u64 key = passing_key(walk, address);
        struct script_cached *cached = script_cache(script, key);
        if (cached->key == key)
                return cached->values[0];

        if (!script_read(script, address, layout->str_ascii_size) ||
            !python_has_type(walk, PYTHON_STR_TYPE))
                return 0;

        /* Three bits of width, and then `compact` and `ascii`. */
        __u64 state = script_field(script, layout->str_state) >> layout->str_kind_shift % 32;
        __u64 width = state & 7, length = script_field(script, layout->object_size);
        bool is_compact = state & 8, is_ascii = state & 16;
        if (!is_compact)
                return 0;

        text_begin(walk);
        text_add_word(walk, width, 1);
        text_add(walk, address + (is_ascii ? layout->str_ascii_size : layout->str_wide_size),
                 length * width);

        cached->key = key;
        cached->values[0] = text_finish(walk);
        return cached->values[0];
}

GLOBAL __u64 python_read_bytes(struct live_walk *walk, __u64 address)
{
        if (!walk)
                return 0;

        /* The length and the hash lie between the object's head and its bytes. */
        __u64 head = PYTHON(walk)->object_size;
        if (!script_read(&walk->script, address, head + 8) ||
            !python_has_type(walk, PYTHON_BYTES_TYPE))
                return 0;
        return text_of_bytes(walk, address + head + 16, script_field(&walk->script, head));
}

/* Fills in the frame from its code object, which has just been read. Code that is compiled and
 * freed in a loop comes back at the same address with another name. Only from 3.12 has it a version
 * that tells, so before that its texts are read in every sample. */
GLOBAL int python_describe_code(struct live_walk *walk, __u64 code)
{
        if (!walk)
                return 0;

        const struct python_layout *layout = PYTHON(walk);
        struct script_walk *script = &walk->script;
        struct script_frame *frame = &script->frame;
        __u32 version = layout->code_version ? script_field(script, layout->code_version) : 0;
        __u64 key = version ? mix(lasting_key(walk, code), version) : passing_key(walk, code);
        struct script_cached *cached = script_cache(script, key);

        frame->first_line = script_field(script, layout->code_first_line);
        if (cached->key == key) {
                frame->name = cached->values[0];
                frame->file = cached->values[1];
                frame->detail = cached->values[2];
                return 0;
        }

        /* Each of these holds the object's address until it has been read. */
        frame->name = script_field(script, layout->code_name);
        frame->file = script_field(script, layout->code_file);
        frame->detail = script_field(script, layout->code_line_table);
        frame->name = python_read_str(walk, frame->name);
        frame->file = python_read_str(walk, frame->file);
        frame->detail = python_read_bytes(walk, frame->detail);

        if (frame->name && frame->file && frame->detail)
                *cached =
                        (struct script_cached){ key, { frame->name, frame->file, frame->detail } };
        return 0;
}

/* An offset in bytes. Up to 3.10 a frame holds an index, and later a pointer. */
static __always_inline __s32 python_offset(struct live_walk *walk, __u64 code, __u64 position,
                                           __u32 copy_index)
{
        const struct python_layout *layout = PYTHON(walk);
        struct script_walk *script = &walk->script;

        if (layout->minor_version <= 10)
                return layout->minor_version == 9 ? (__s32)position : 2 * (__s32)position;
        if (!layout->code_copies || !copy_index)
                return (__s32)(position - code - layout->code_instructions);

        /* The array of copies begins with its length. */
        __u64 copies = script_word(script, code + layout->code_copies);
        return (__s32)(position - script_word(script, copies + 8 + 8 * (__u64)copy_index));
}

/* In 3.10 and 3.11 each call of the evaluator has a cframe on the C stack. In 3.10 that is one for
 * every frame, and in 3.11 one for each that is marked as an entry. */
static __always_inline __u64 python_take_cframe(struct live_walk *walk, __u8 is_entry)
{
        const struct python_layout *layout = PYTHON(walk);
        struct script_walk *script = &walk->script;
        __u64 cframe = script->python.cframe;

        if (layout->minor_version != 10 && (layout->minor_version != 11 || !is_entry))
                return 0;

        script->python.cframe = script_word(script, cframe + layout->cframe_previous);
        return cframe;
}

/* From 3.12 that call has a frame of its own, with no code, which anchors those that it runs. */
static __always_inline void python_anchor_last(struct script_walk *script, __u64 address)
{
        struct script_frame *last =
                &script->stack.frames[opaque(script->stack.depth - 1) % SCRIPT_MAX_FRAMES];

        if (script->stack.depth > 0 && !last->anchor) {
                last->anchor = address;
                script->hash = mix(script->hash, address);
        }
}

GLOBAL int python_step(struct live_walk *walk)
{
        if (!walk)
                return false;

        const struct python_layout *layout = PYTHON(walk);
        struct script_walk *script = &walk->script;
        __u64 address = script->next;
        if (!script_read(script, address, layout->frame_size))
                return false;

        __u8 owner = script_field(script, layout->frame_owner);
        script->next = script_field(script, layout->frame_previous);
        if (layout->minor_version >= 12 && owner >= PYTHON_OWNED_BY_C) {
                python_anchor_last(script, address);
                return true;
        }

        /* From 3.14 a reference has tags in its low bits. */
        __u64 code = script_field(script, layout->frame_code) & ~7ULL;
        script->frame.position =
                python_offset(walk, code, script_field(script, layout->frame_position),
                              script_field(script, layout->frame_copy_index));
        script->frame.anchor = python_take_cframe(walk, owner);

        if (!script_read(script, code, layout->code_size) ||
            !python_has_type(walk, PYTHON_CODE_TYPE))
                return false;

        python_describe_code(walk, code);
        script_add_frame(walk);
        return true;
}
