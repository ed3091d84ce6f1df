/* Recognises an interpreter by the symbols that its binary exports, and derives its layout. */
#pragma once

#include "lib/worker/interpreter.h"
#include "worker/elf/loaded_binary.h"

/* Answers WORKER_INTERPRETER. */
int layouts_answer(struct loaded_binary *binary, byte_vector *reply);

/* Each adds the landmarks first, and then fills in the layout. If that cannot be done for certain,
 * it returns -ENOTSUP with the reason. */
int python_layout_derive(struct loaded_binary *binary, struct interpreter *out, struct error *err);
int r_layout_derive(struct loaded_binary *binary, struct interpreter *out, struct error *err);
int octave_layout_derive(struct loaded_binary *binary, struct interpreter *out, struct error *err);

/* The rest is for those three. */

/* Adds the function of this name as a landmark, if there is one. */
int layouts_add_landmark(const struct loaded_binary *binary, const char *name,
                         enum landmark_role role, struct interpreter *out);

/* Fills in each variable that has a name with the address of that global. */
int layouts_find_variables(const struct loaded_binary *binary,
                           const char *const names[SCRIPT_VARIABLE_COUNT],
                           struct script_variable variables[SCRIPT_VARIABLE_COUNT],
                           struct error *err);
