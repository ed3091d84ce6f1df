/* How a function was compiled, as far as its binary tells. */
#pragma once

#include "worker/elf/loaded_binary.h"

/* Returns `enum build_flags`. `function` is NULL for code that has no DIE, of which only the
 * binary's symbols tell anything. */
uint32_t build_flags_find(struct loaded_binary *binary, Dwarf_Die *function);
