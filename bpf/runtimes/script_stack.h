/* Interpreted frames, as BPF hands them to the recorder. */
#pragma once

#include "lib/script/script_layout.h"

enum {
        SCRIPT_MAX_FRAMES = 256,
        SCRIPT_LAYOUT_SLOTS = 512,
        SCRIPT_TEXT_LIMIT = 32 << 10,
        SCRIPT_HASH_BLOCK = 64,
};

/* The interpreters that a process has loaded. */
struct script_process {
        struct script_interpreter {
                __u64 bias;   /* added to an address in the binary, gives one in the process */
                __u64 layout; /* its slot plus one, or 0 if the process has none that can be read */
        } interpreters[SCRIPT_LANGUAGE_COUNT];
};

/* Names, paths and line tables are read during the sample, since the process may be gone a moment
 * later. Each crosses the ring once, and from then on a frame holds only its id. That is a hash
 * with a secret seed for each process, so no process can supply another's text. */
struct script_text {
        __u64 id;
        __u32 size;
        __u32 has_failed;
        __u8 bytes[SCRIPT_TEXT_LIMIT + SCRIPT_HASH_BLOCK];
};

enum script_frame_kind {
        SCRIPT_FRAME_FUNCTION,
        SCRIPT_FRAME_BUILTIN,   /* compiled, and part of the interpreter */
        SCRIPT_FRAME_EXTENSION, /* compiled, and loaded by it */
};

/* The four texts are ids, or 0 where there is none or it could not be read. */
struct script_frame {
        __u64 name;
        __u64 file;          /* in which the function is defined */
        __u64 position_file; /* R: of the line, which for a lazy argument is in another function */
        __u64 detail;        /* R: the package. Python: the line table */
        __u32 first_line;
        __s32 position; /* a line; in Python, an offset in the bytecode */
        __u64 kind;

        /* An address on the C stack, within the native frame that runs this one. 0 if that is the
         * same as for its caller, or if the interpreter has no such addresses. */
        __u64 anchor;
};

enum script_end {
        SCRIPT_NOT_WALKED, /* also in a thread that the interpreter does not know */
        SCRIPT_CONTINUES,
        SCRIPT_WHOLE,
        SCRIPT_TOO_DEEP,
        SCRIPT_UNREADABLE, /* it then has no frames */
};

/* The frames of each language follow those of the one before, leaf first. Only those in use are
 * sent, and after them the stack pointer of each native frame that BPF walked. */
struct script_stack {
        struct script_part {
                __u16 depth;
                __u16 end; /* enum script_end */
        } parts[SCRIPT_LANGUAGE_COUNT];
        __u32 depth;  /* of all parts */
        __u64 uid;    /* of the thread */
        __u64 callee; /* R: the name of what the innermost frame is calling, where that is known */
        struct script_frame frames[SCRIPT_MAX_FRAMES];
};

static inline __u64 script_stack_words(__u64 depth)
{
        return (__builtin_offsetof(struct script_stack, frames) +
                depth * sizeof(struct script_frame)) /
               sizeof(__u64);
}
