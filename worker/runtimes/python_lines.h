/* CPython's tables from offsets in bytecode to lines, in their three formats. */
#pragma once

#include "lib/worker/interpreter.h"

/* Answers WORKER_PYTHON_LINE. */
int python_lines_answer(struct cursor *request, byte_vector *reply);
