/* The state of a walk through an interpreter's frames. It is all in a map, since Linux 6.1 allows a
 * chain of calls only 512 bytes of stack. */
#pragma once

#include "bpf/maps.bpf.h"

enum {
        SCRIPT_CACHE_BITS = 9,
};

/* One interpreter of the process that this CPU walked last. */
struct script_reader {
        __u64 owner; /* tells whether it is still that process */
        __u64 variables[SCRIPT_VARIABLE_COUNT];
        struct script_layout layout;
};

/* What has been read about an object that is met again and again. */
struct script_cached {
        __u64 key;
        __u64 values[3];
};

/* Where R is in some code. */
struct r_position {
        __u64 srcref; /* if this is R_IN_BYTECODE, the others tell */
        __u64 body;
        __u64 pc_address;
        __s64 relative_pc; /* used if it is positive */
};

struct script_walk {
        __u64 seed;
        __u64 hash;   /* of the frames so far */
        __u64 budget; /* how many more bytes of text this sample may read */
        __u64 language;
        __u64 end;

        __u64 next;    /* the address of the next frame, or 0 after the last */
        __u64 earlier; /* such an address. To meet it again is a cycle */
        union {
                struct {
                        __u64 interpreter;
                        __u64 thread;
                        __u64 cframe;
                } python;
                struct {
                        struct r_position position;
                        __u64 context[(R_CALL_TO_SRCREF - R_CALL_TO_FUNCTION) / 8 + 1];
                        __u64 constants;
                        __u64 offset;
                        __u64 tables[2];
                        __u64 line;
                } r;
                struct {
                        __u64 first; /* the outermost entry of the call stack */
                        __u64 block; /* the start of the block that `next` is in */
                        __u64 block_slot;
                } octave;
        };

        __u64 word;
        __u64 object[SCRIPT_OBJECT_SIZE / 8 + 1]; /* the last that was read */
        struct script_frame frame;                /* the one that is being made */

        struct script_reader readers[SCRIPT_LANGUAGE_COUNT];
        struct script_cached cache[1 << SCRIPT_CACHE_BITS];
        struct script_stack stack;
        __u64 stack_pointers[UNWIND_MAX_FRAMES];
};
