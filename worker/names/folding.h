/* Functions that share their code, because the compiler or the linker found them identical. A
 * sample there may be of any of them. Aliases, such as malloc and __libc_malloc, share an address
 * too, but are one function. */
#pragma once

#include "worker/elf/loaded_binary.h"

/* Gives the names of the functions that are folded at `address`, with " | " between them, or NULL
 * if there is only one. `die` is what DWARF has there, or NULL. The result lasts as long as the
 * binary, whose symbols have been loaded. */
int folding_find(struct loaded_binary *binary, uint64_t address, Dwarf_Die *die, const char **out);
