/* Names the static variable at an address. */
#pragma once

#include "lib/base/cursor.h"
#include "worker/elf/loaded_binary.h"

/* Appends the body of a WORKER_VARIABLE reply. */
int variables_answer(struct loaded_binary *binary, struct cursor *request, byte_vector *reply);
