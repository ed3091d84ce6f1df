/* The kinds of code that a frame can be in, and what follows from each. Code asks for a trait, and
 * not for a kind, so that a new runtime is one more row of the table. */
#pragma once

#include "lib/base/cleanup.h"

enum binary_kind {
        BINARY_UNKNOWN,
        BINARY_ELF,
        BINARY_VDSO,
        BINARY_JIT, /* all the code that one process generated */
        BINARY_KERNEL,
        BINARY_PYTHON, /* each of these three is a package or a script */
        BINARY_R,
        BINARY_OCTAVE,
        BINARY_MISSED, /* stands in a stack for script frames that could not be read */
        BINARY_KIND_COUNT
};

/* The module of the rows for hotline's own work inside a target. */
#define HOTLINE_MODULE "[hotline]"

struct binary_traits {
        const char *name;     /* in a session */
        const char *language; /* in JSON */

        /* It is a file of its own, which can be probed and can be given debug information. */
        bool is_file;
        bool is_kernel;    /* a session holds neither its addresses nor its code */
        bool is_generated; /* at run time, so only its runtime can name it */
        bool is_library;   /* whatever it is called */
        bool is_code;      /* false for a stand-in, such as [unknown] */
        bool is_script;    /* interpreted, so its frames have no addresses */
        bool is_missed;

        /* What to tell a reader if none of its frames has a line, or NULL. */
        const char *advice_on_lines;
};

const struct binary_traits *binary_traits(enum binary_kind kind);

/* Returns NULL from BINARY_KIND_COUNT on. */
const char *binary_kind_name(uint32_t kind);
