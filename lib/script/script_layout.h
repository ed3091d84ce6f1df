/* Where an interpreter keeps its stack. The worker derives a layout from the interpreter's binary,
 * and BPF reads the running interpreter with it. A field that is named after another structure's
 * member is that member's offset in bytes. BPF trusts none of these numbers. */
#pragma once

#include <linux/types.h>

enum script_language {
        SCRIPT_PYTHON,
        SCRIPT_R,
        SCRIPT_OCTAVE,
        SCRIPT_LANGUAGE_COUNT
};

enum {
        SCRIPT_VARIABLE_COUNT = 16,
        SCRIPT_OBJECT_SIZE = 256, /* how much of one object BPF can read at once */
};

/* A value that stays the same once the interpreter has started: the address of one of its globals,
 * or what a constant global points to. It is found from an address in the binary, by following
 * `loads` pointers. The first of them is often in the GOT, since a program that embeds the
 * interpreter may have moved the global into itself (a copy relocation). */
struct script_variable {
        __u32 address; /* 0 if it is not used */
        __u32 loads;
};

enum python_variable {
        PYTHON_RUNTIME,
        PYTHON_CODE_TYPE,
        PYTHON_STR_TYPE,
        PYTHON_BYTES_TYPE,
};

/* A member that a version lacks is 0, except for those that can be at offset 0. */
struct python_layout {
        __u32 minor_version;
        __u32 runtime_interpreters;
        __u32 interpreter_next;
        __u32 interpreter_threads;

        __u32 thread_next;
        __u32 thread_id;
        __u32 thread_frame;
        __u32 thread_cframe;
        __u32 cframe_frame;
        __u32 cframe_previous;

        __u32 frame_size; /* of the part that is read */
        __u32 frame_previous;
        __u32 frame_code;
        __u32 frame_position;
        __u32 frame_owner; /* in 3.11, is_entry */
        __u32 frame_copy_index;

        __u32 code_size; /* of the part that is read */
        __u32 code_name;
        __u32 code_file;
        __u32 code_line_table;
        __u32 code_first_line;
        __u32 code_version;
        __u32 code_instructions;
        __u32 code_copies; /* free-threaded 3.14 has a copy of the instructions for each thread */

        __u32 object_size; /* sizeof(PyObject). Its last word is the type */
        __u32 str_state;
        __u32 str_kind_shift;
        __u32 str_ascii_size; /* the headers of the two sorts of compact string */
        __u32 str_wide_size;
};

enum r_variable {
        /* The addresses of these. */
        R_GLOBAL_CONTEXT,
        R_SRCREF,
        R_BYTECODE_BODY,
        R_BYTECODE_PC,
        R_C_STACK_START,

        /* The values of these. */
        R_NIL,
        R_IN_BYTECODE,
        R_GLOBAL_ENVIRONMENT,
        R_BASE_NAMESPACE,
        R_SRCREF_SYMBOL,
        R_SRCFILE_SYMBOL,
        R_DOUBLE_COLON,
        R_TRIPLE_COLON,
        R_DOLLAR,
        R_DOUBLE_BRACKET,
};

/* The members of a context (RCNTXT) that lie at a fixed distance from its `call`. */
enum {
        R_CALL_TO_FUNCTION = -16,
        R_CALL_TO_BODY = 64,
        R_CALL_TO_PC = 72,
        R_CALL_TO_RELATIVE_PC = 80, /* from 4.4 */
        R_CALL_TO_SRCREF_BEFORE_4_4 = 120,
        R_CALL_TO_SRCREF = 136,
};

struct r_layout {
        __u32 context_call;
        __u32 has_relative_pc;
};

enum octave_variable {
        OCTAVE_INSTANCE,

        /* Tables of virtual functions, which tell an object's class. */
        OCTAVE_FUNCTION_FRAME,
        OCTAVE_SCRIPT_FRAME,
        OCTAVE_COMPILED_FRAME,
        OCTAVE_SCOPE_FRAME,
        OCTAVE_BUILTIN,
};

struct octave_layout {
        __u32 interpreter_frames; /* the two iterators of the call stack's std::deque */
        __u32 frame_line;
        __u32 function_frame_function;
        __u32 script_frame_function;
        __u32 compiled_frame_function;
        __u32 function_name;
        __u32 function_file;
};

struct script_layout {
        struct script_variable variables[SCRIPT_VARIABLE_COUNT];
        union {
                struct python_layout python;
                struct r_layout r;
                struct octave_layout octave;
        };
};
