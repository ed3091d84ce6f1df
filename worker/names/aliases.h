/* The other names by which a function is called: the symbols that share its address, and the IFUNCs
 * that may choose it. */
#pragma once

#include "worker/elf/loaded_binary.h"

/* Gives the aliases of the function `name` that starts at `address`, demangled and with a newline
 * between them, or "". They last as long as the binary, whose symbols have been loaded. */
int aliases_find(struct loaded_binary *binary, uint64_t address, const char *name,
                 const char **out);
