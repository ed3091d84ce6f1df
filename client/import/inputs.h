/* Tells what kind each file to import is, and reads it. */
#pragma once

#include "client/import/imported.h"

/* In the order in which they are stored. A later source overrides an earlier one, and gcov's counts
 * are the most reliable. */
enum input_kind {
        INPUT_GMON,
        INPUT_SESSION,
        INPUT_GCOV,
        INPUT_KIND_COUNT
};

/* Zero it, and set the first field if there is one. */
struct inputs {
        const char *binary; /* the program that wrote any gmon.out, or NULL to look for it */
        struct imported by_kind[INPUT_KIND_COUNT];
};

/* `operand` is a file, a folder to search for .gcda files, or a session's id or name. It must
 * outlive `inputs`. */
int inputs_read(struct inputs *inputs, const char *operand, struct error *err);
void inputs_free(struct inputs *inputs);
