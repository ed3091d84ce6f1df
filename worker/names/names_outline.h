/* Finds the places in a function that a listing of its instructions needs names for. */
#pragma once

#include "worker/elf/loaded_binary.h"

/* Adds a struct outline_head and its offsets, for the function at `address`. */
int names_outline_add(struct loaded_binary *binary, uint64_t address,
                      const struct address_head *function, byte_vector *reply);
