/* R's frames: its list of contexts, read as Rprof reads it. */
#pragma once

#include "bpf/runtimes/r_objects.bpf.h"

enum {
        R_CONTEXT_OF_FUNCTION = 4,
        R_CONTEXT_OF_BUILTIN = 64,
        R_LARGEST_C_STACK = 100 << 20, /* Linux puts nothing else this close to the main stack */
        R_DEEPEST_ENVIRONMENT = 12,
};

#define R_LAYOUT(walk) (&(walk)->script.readers[SCRIPT_R].layout.r)

/* A member of the context that has been read, by its distance from `call`. */
#define R_CONTEXT(walk, distance) ((walk)->script.r.context[((distance)-R_CALL_TO_FUNCTION) / 8])

/* The whole part of a double that is at least 1. */
static __always_inline __u64 r_whole_part(__u64 bits)
{
        const __u64 one = 1ULL << 52;
        __u64 exponent = (bits >> 52) - 1023;

        return exponent <= 52 ? (bits % one + one) >> (52 - exponent) : 0;
}

/* Adds the `k` of `x[[k]]`. */
GLOBAL int r_add_index(struct live_walk *walk, __u64 index)
{
        if (!walk)
                return 0;

        __u32 type = r_read(walk, index);
        if (type == R_INTEGERS || type == R_REALS) {
                const __u32 longest_number = 24;
                __u64 first = r_object(walk)->first;

                walk->script.word = type == R_REALS ? r_whole_part(first) : (__u32)first;
                walk->message.text.size += bpf_snprintf((char *)text_end(walk), longest_number,
                                                        "%llu", &walk->script.word, 8) -
                                           1;
                return 0;
        }

        text_add_word(walk, '"', type == R_STRINGS);
        r_add_string(walk, index);
        text_add_word(walk, '"', type == R_STRINGS);
        return 0;
}

/* Makes the text of `a::b`, `a:::b`, `a$b` or `a[[k]]`. Fails for any other call. */
static __always_inline bool r_spell_selection(struct live_walk *walk, __u64 selector,
                                              __u64 operands)
{
        if (r_read(walk, operands) != R_PAIR)
                return false;

        __u64 left = r_object(walk)->head;
        if (r_read(walk, r_object(walk)->tail) != R_PAIR)
                return false;

        __u64 right = r_object(walk)->head;
        if (r_read(walk, left) != R_SYMBOL)
                return false;

        r_add_string(walk, left);
        r_add_string(walk, selector);
        if (selector == R_VARIABLE(walk, R_DOUBLE_BRACKET)) {
                r_add_index(walk, right);
                text_add_literal(walk, "]]");
                return !walk->message.text.has_failed;
        }

        r_add_string(walk, right);
        return r_read(walk, right) == R_SYMBOL && (selector == R_VARIABLE(walk, R_DOUBLE_COLON) ||
                                                   selector == R_VARIABLE(walk, R_TRIPLE_COLON) ||
                                                   selector == R_VARIABLE(walk, R_DOLLAR));
}

/* R's functions have no names of their own, so a frame is named as its call names it. */
GLOBAL __u64 r_name_callee(struct live_walk *walk, __u64 callee)
{
        if (!walk)
                return 0;

        /* R never frees a symbol. */
        __u64 key = lasting_key(walk, callee);
        struct script_cached *cached = script_cache(&walk->script, key);
        if (cached->key == key)
                return cached->values[0];

        __u32 type = r_read(walk, callee);
        text_begin(walk);
        if (type == R_SYMBOL) {
                r_add_string(walk, callee);
                cached->values[0] = text_finish(walk);
                cached->key = cached->values[0] ? key : 0;
                return cached->values[0];
        }
        if (!type)
                return 0;

        if (type != R_CALL ||
            !r_spell_selection(walk, r_object(walk)->head, r_object(walk)->tail)) {
                text_begin(walk);
                text_add_literal(walk, "<Anonym");
                text_add_literal(walk, "ous>");
        }
        return text_finish(walk);
}

/* The text "imports:PACKAGE" or "base", or 0 outside any package. A namespace's parent holds its
 * imports, has that name as its attribute, and has the base namespace as its own parent. */
GLOBAL __u64 r_find_package(struct live_walk *walk, __u64 environment)
{
        if (!walk)
                return 0;

        __u64 key = passing_key(walk, environment), attributes = 0;
        struct script_cached *cached = script_cache(&walk->script, key);
        if (cached->key == key)
                return cached->values[0];

        for (int i = 0; environment != R_VARIABLE(walk, R_BASE_NAMESPACE); i++) {
                if (i == R_DEEPEST_ENVIRONMENT ||
                    environment == R_VARIABLE(walk, R_GLOBAL_ENVIRONMENT) ||
                    r_read(walk, environment) != R_ENVIRONMENT)
                        return 0;
                attributes = r_object(walk)->attributes;
                environment = r_object(walk)->tail;
        }

        text_begin(walk);
        if (r_read(walk, attributes) == R_PAIR)
                r_add_string(walk, r_object(walk)->head);
        else
                text_add_literal(walk, "base");

        cached->key = key;
        cached->values[0] = text_finish(walk);
        return cached->values[0];
}

/* Puts a srcref's first line in `r.line`, and returns the text of its file: the working folder in
 * which it was parsed, a NUL, and its name. Returns 0 for anything but a srcref. */
GLOBAL __u64 r_read_srcref(struct live_walk *walk, __u64 srcref)
{
        if (!walk || srcref == R_VARIABLE(walk, R_NIL) || !srcref ||
            r_read(walk, srcref) != R_INTEGERS)
                return 0;

        walk->script.r.line = (__u32)r_object(walk)->first;
        __u64 file = r_find_attribute(walk, r_object(walk)->attributes,
                                      R_VARIABLE(walk, R_SRCFILE_SYMBOL));
        __u64 key = passing_key(walk, ~file);
        struct script_cached *cached = script_cache(&walk->script, key);
        if (cached->key == key)
                return cached->values[0];

        text_begin(walk);
        __u64 folder = r_get(walk, file, "wd");
        if (folder)
                r_add_string(walk, folder);
        text_add_word(walk, 0, 1);
        r_add_string(walk, r_get(walk, file, "filename"));

        cached->key = key;
        cached->values[0] = text_finish(walk);
        return cached->values[0];
}

/* Bytecode ends its constants with a table from offsets to expressions, and then, if it has any
 * srcrefs, with one from offsets to those. Finds the offset of `r.position`, and both tables. */
GLOBAL int r_find_tables(struct live_walk *walk)
{
        if (!walk)
                return false;

        struct script_walk *script = &walk->script;
        const struct r_object *object = r_object(walk);
        if (r_read(walk, script->r.position.body) != R_BYTECODE)
                return false;

        __u64 code = object->head + R_ELEMENTS;
        script->r.constants = object->tail;
        script->r.offset =
                script->r.position.relative_pc > 0
                        ? script->r.position.relative_pc
                        : (script_word(script, script->r.position.pc_address) - code) / 8;
        if (r_read(walk, script->r.constants) != R_LIST || object->length < 2)
                return false;

        __u64 last_two = script->r.constants + R_ELEMENTS + (object->length - 2) * 8;
        bpf_probe_read_user(script->r.tables, sizeof(script->r.tables), (const void *)last_two);
        if (r_read(walk, script->r.tables[1]) != R_INTEGERS || !(object->info & R_HAS_CLASS) ||
            script->r.offset >= object->length)
                return false;

        __u64 length = object->length;
        if (r_read(walk, script->r.tables[0]) != R_INTEGERS || !(object->info & R_HAS_CLASS) ||
            object->length != length) {
                script->r.tables[0] = script->r.tables[1];
                script->r.tables[1] = 0;
        }
        return true;
}

/* The constant that one of those tables gives for the offset, or 0. */
static __always_inline __u64 r_look_up(struct script_walk *script, __u64 table)
{
        if (!table)
                return 0;

        __s32 index = (__s32)script_word(script, table + R_ELEMENTS + script->r.offset * 4);
        return index < 0 ? 0 : script_word(script, script->r.constants + R_ELEMENTS + index * 8ULL);
}

/* Gives the frame the line of `r.position`. */
GLOBAL int r_locate(struct live_walk *walk)
{
        if (!walk)
                return 0;

        struct script_walk *script = &walk->script;
        __u64 srcref = script->r.position.srcref;
        if (srcref == R_VARIABLE(walk, R_IN_BYTECODE))
                srcref = r_find_tables(walk) ? r_look_up(script, script->r.tables[1]) : 0;

        script->frame.position_file = r_read_srcref(walk, srcref);
        script->frame.position = script->frame.position_file ? (__s32)script->r.line : 0;
        return 0;
}

/* Gives the frame the package of its closure, and where that was written. */
GLOBAL int r_describe_closure(struct live_walk *walk, __u64 closure)
{
        if (!walk)
                return 0;

        /* A primitive has a context while it dispatches, as `$` does, or evaluates, as eval does.
         */
        struct script_frame *frame = &walk->script.frame;
        __u32 type = r_read(walk, closure);
        if (type != R_CLOSURE) {
                frame->detail = type ? r_find_package(walk, R_VARIABLE(walk, R_BASE_NAMESPACE)) : 0;
                return 0;
        }

        __u64 attributes = r_object(walk)->attributes;

        frame->detail = r_find_package(walk, r_object(walk)->tag);
        frame->file = r_read_srcref(
                walk, r_find_attribute(walk, attributes, R_VARIABLE(walk, R_SRCREF_SYMBOL)));
        frame->first_line = frame->file ? walk->script.r.line : 0;
        return 0;
}

static __always_inline bool r_is_on_c_stack(const struct live_walk *walk, __u64 address)
{
        return address - walk->state.registers[REGISTER_SP] < R_LARGEST_C_STACK;
}

GLOBAL int r_begin(struct live_walk *walk)
{
        if (!walk)
                return SCRIPT_NOT_WALKED;

        /* Only one thread runs R. Others, such as OpenMP's, have no part in its contexts. */
        struct script_walk *script = &walk->script;
        if (!r_is_on_c_stack(walk, script_word(script, R_VARIABLE(walk, R_C_STACK_START))))
                return SCRIPT_NOT_WALKED;

        script->next = script_word(script, R_VARIABLE(walk, R_GLOBAL_CONTEXT));
        script->r.position.srcref = script_word(script, R_VARIABLE(walk, R_SRCREF));
        script->r.position.body = script_word(script, R_VARIABLE(walk, R_BYTECODE_BODY));
        script->r.position.pc_address = script_word(script, R_VARIABLE(walk, R_BYTECODE_PC));
        script->r.position.relative_pc = 0;

        /* A builtin has no context, but bytecode knows which call it is making. */
        if (script->r.position.srcref == R_VARIABLE(walk, R_IN_BYTECODE) && r_find_tables(walk) &&
            r_read(walk, r_look_up(script, script->r.tables[0])) == R_CALL) {
                script->stack.callee = r_name_callee(walk, r_object(walk)->head);
                script->hash = mix(script->hash, script->stack.callee);
        }
        return script->next ? SCRIPT_CONTINUES : SCRIPT_NOT_WALKED;
}

GLOBAL int r_step(struct live_walk *walk)
{
        if (!walk)
                return false;

        struct script_walk *script = &walk->script;
        __u64 context = script->next;
        if (!script_read(script, context, 2 * sizeof(__u64)))
                return false;

        __u32 flags = script->object[1];
        script->next = script->object[0];
        if (!(flags & (R_CONTEXT_OF_FUNCTION | R_CONTEXT_OF_BUILTIN)))
                return true;

        __u64 members = context + R_LAYOUT(walk)->context_call + R_CALL_TO_FUNCTION;
        if (bpf_probe_read_user(script->r.context, sizeof(script->r.context),
                                (const void *)members) < 0)
                return false;
        if (r_read(walk, R_CONTEXT(walk, 0)) != R_CALL)
                return true;

        script->frame.name = r_name_callee(walk, r_object(walk)->head);
        if (flags & R_CONTEXT_OF_BUILTIN) {
                script->frame.kind = SCRIPT_FRAME_BUILTIN;
        } else {
                r_describe_closure(walk, R_CONTEXT(walk, R_CALL_TO_FUNCTION));
                r_locate(walk);
        }

        /* From 4.4 bytecode calls a closure without leaving the native frame that it is in, and
         * keeps the context elsewhere. That frame has the program counter as a local. */
        script->frame.anchor =
                r_is_on_c_stack(walk, context) ? context : R_CONTEXT(walk, R_CALL_TO_PC);
        script_add_frame(walk);

        /* A context holds the position of its caller. */
        bool is_new = R_LAYOUT(walk)->has_relative_pc;
        script->r.position = (struct r_position){
                .srcref = is_new ? R_CONTEXT(walk, R_CALL_TO_SRCREF)
                                 : R_CONTEXT(walk, R_CALL_TO_SRCREF_BEFORE_4_4),
                .body = R_CONTEXT(walk, R_CALL_TO_BODY),
                .pc_address = R_CONTEXT(walk, R_CALL_TO_PC),
                .relative_pc = is_new ? (__s64)R_CONTEXT(walk, R_CALL_TO_RELATIVE_PC) : 0,
        };
        return true;
}
