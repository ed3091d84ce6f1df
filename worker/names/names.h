/* Decides what an address is called, from what symbols, unwind tables and DWARF each say. A name is
 * given only where something bounds the function: the nearest symbol is never guessed at. */
#pragma once

#include "lib/base/cursor.h"
#include "worker/elf/loaded_binary.h"

/* Appends the body of a WORKER_NAMES reply for the file offsets in `offsets`. */
int names_answer(struct loaded_binary *binary, struct cursor *offsets, byte_vector *reply);

/* Likewise for WORKER_SYMBOLS. It uses DWARF only if that has been loaded. */
int names_answer_from_symbols(struct loaded_binary *binary, struct cursor *offsets,
                              byte_vector *reply);
