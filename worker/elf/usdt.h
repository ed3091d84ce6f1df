/* The USDT markers that a file's notes describe. */
#pragma once

#include "worker/elf/loaded_binary.h"

/* Answers WORKER_MARKERS. */
int usdt_answer(const struct loaded_binary *binary, byte_vector *reply);
