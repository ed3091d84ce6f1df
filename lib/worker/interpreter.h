/* What the worker finds out about a binary that holds an interpreter, or a part of one.
 *
 * WORKER_INTERPRETER has no request beyond the common part. Its reply is empty for any other
 * binary, and otherwise a struct interpreter_head, the problem, the landmarks, and their names. */
#pragma once

#include "lib/base/cursor.h"
#include "lib/base/vector.h"
#include "lib/script/script_layout.h"

enum landmark_role {
        LANDMARK_EVALUATES,  /* script code is running while it is on the stack */
        LANDMARK_RUNS_FRAME, /* the same, and each call of it runs a frame of its own */
        LANDMARK_BUILTIN,
        LANDMARK_COLLECTOR,
        LANDMARK_ROLE_COUNT
};

/* A native function of the interpreter that says something about the script. */
struct landmark {
        uint64_t start;
        uint64_t end;
        uint32_t role;
        uint32_t names; /* for a builtin: an offset in `names`, where they stand between spaces */
};

struct interpreter_head {
        uint32_t language;
        uint32_t landmark_count; /* 0 for a library that the interpreter merely uses */
        uint64_t has_anchors;    /* see daemon/recorder/runtimes/script_order.h */

        /* One place in its code, by which the load bias follows from a mapping. */
        uint64_t code_offset;
        uint64_t code_address;

        struct script_layout layout;
};

struct interpreter {
        struct interpreter_head head;
        char problem[200];                 /* why there is no layout, or "" */
        VECTOR(struct landmark) landmarks; /* by address */
        byte_vector names;
};

void interpreter_free(struct interpreter *interpreter);
DEFINE_CLEANUP(struct interpreter *, interpreter_free)

/* Each returns 0 or -ENOMEM. Reading can also give -EBADMSG, and `*out` is NULL for an empty reply.
 */
int interpreter_write(struct interpreter *interpreter, byte_vector *reply);
int interpreter_read(struct cursor *reply, struct interpreter **out);

/* The landmark that holds an address of the binary, or NULL. */
const struct landmark *interpreter_find_landmark(const struct interpreter *interpreter,
                                                 uint64_t address);
