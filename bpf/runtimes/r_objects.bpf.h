/* R's objects (SEXPs), whose layout is the same from 4.2 to 4.6. */
#pragma once

#include "bpf/runtimes/script_read.bpf.h"

#define R_VARIABLE(walk, name) ((walk)->script.readers[SCRIPT_R].variables[name])

enum r_type {
        R_SYMBOL = 1,
        R_PAIR = 2,
        R_CLOSURE = 3,
        R_ENVIRONMENT = 4,
        R_CALL = 6,
        R_CHARACTERS = 9,
        R_INTEGERS = 13,
        R_REALS = 14,
        R_STRINGS = 16,
        R_LIST = 19,
        R_BYTECODE = 21,
};

enum {
        R_TYPE_MASK = 0x1f,
        R_HAS_CLASS = 1 << 6,
        R_IS_ALTREP = 1 << 7, /* its elements are not in memory */
        R_MOST_ATTRIBUTES = 4,
        R_LONGEST_BUCKET = 16,
};

struct r_object {
        __u64 info;
        __u64 attributes;
        __u64 collector_links[2];
        union {
                struct {
                        __u64 head; /* of a symbol, its name; of an environment, its variables */
                        __u64 tail; /* of an environment, its parent */
                        __u64 tag;  /* its hash table; of a closure, its environment */
                };
                struct {
                        __u64 length;
                        __u64 capacity;
                        __u64 first; /* word of the elements */
                };
        };
};

#define R_ELEMENTS __builtin_offsetof(struct r_object, first)

/* The object that was read last. */
static __always_inline const struct r_object *r_object(const struct live_walk *walk)
{
        return (const struct r_object *)walk->script.object;
}

/* Returns the type, or 0 if the object cannot be read. */
static __always_inline __u32 r_read(struct live_walk *walk, __u64 address)
{
        bpf_probe_read_user(walk->script.object, sizeof(struct r_object), (const void *)address);
        return r_object(walk)->info & (R_TYPE_MASK | R_IS_ALTREP);
}

/* `attributes` is an object's list of them. Returns 0 if it lacks this one. */
GLOBAL __u64 r_find_attribute(struct live_walk *walk, __u64 attributes, __u64 symbol)
{
        for (int i = 0; walk && i < R_MOST_ATTRIBUTES; i++) {
                if (attributes == R_VARIABLE(walk, R_NIL) || r_read(walk, attributes) != R_PAIR)
                        return 0;
                if (r_object(walk)->tag == symbol)
                        return r_object(walk)->head;
                attributes = r_object(walk)->tail;
        }
        return 0;
}

/* Adds a symbol's name, or the first string of a vector, to the text. */
GLOBAL int r_add_string(struct live_walk *walk, __u64 address)
{
        if (!walk)
                return 0;

        __u32 type = r_read(walk, address);
        __u64 characters = type == R_SYMBOL ? r_object(walk)->head : r_object(walk)->first;
        if ((type != R_SYMBOL && type != R_STRINGS) || r_read(walk, characters) != R_CHARACTERS)
                walk->message.text.has_failed = true;
        else
                text_add(walk, characters + R_ELEMENTS, r_object(walk)->length);
        return 0;
}

/* R's hash of a name of up to eight characters. The compiler works it out. */
static __always_inline __u32 r_hash(__u64 name)
{
        __u32 hash = 0;

#pragma unroll
        for (int i = 0; i < 8; i++, name >>= 8) {
                __u32 next = (hash << 4) + (__u8)name, top = next & 0xf0000000;
                hash = name ? next ^ top >> 24 ^ top : hash;
        }
        return hash;
}

/* The value of a variable whose name is `length` characters of a word. 0 if there is none. */
GLOBAL __u64 r_find_variable(struct live_walk *walk, __u64 environment, __u64 name, __u64 length,
                             __u64 hash)
{
        if (!walk || r_read(walk, environment) != R_ENVIRONMENT)
                return 0;

        const struct r_object *object = r_object(walk);
        __u64 binding = object->head, table = object->tag;
        if (r_read(walk, table) == R_LIST && object->length > 0)
                binding =
                        script_word(&walk->script, table + R_ELEMENTS + hash % object->length * 8);

        for (int i = 0; i < R_LONGEST_BUCKET && r_read(walk, binding) == R_PAIR; i++) {
                __u64 value = object->head;

                binding = object->tail;
                r_read(walk, object->tag);
                r_read(walk, object->head);
                if (object->length == length && (object->first ^ name) << (8 - length) * 8 == 0)
                        return value;
        }
        return 0;
}

#define r_get(walk, environment, literal)                                                          \
        r_find_variable(walk, environment, WORD_OF(literal), sizeof(literal) - 1,                  \
                        r_hash(WORD_OF(literal)))
