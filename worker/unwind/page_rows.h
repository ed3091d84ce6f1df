/* Answers WORKER_ROWS: the unwind table of one page of a binary, from Go's table of functions or
 * from the instructions, the call-frame information, and code that is known by its bytes. Each
 * corrects those before it. */
#pragma once

#include "worker/elf/loaded_binary.h"

/* Appends the body of the reply for the page with this number. */
int page_rows_answer(struct loaded_binary *binary, uint64_t page_number, byte_vector *reply,
                     struct error *err);
