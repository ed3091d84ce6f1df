/* The script that a command line gives to Python, R or Octave. */
#pragma once

#include <limits.h>

#include "lib/base/cleanup.h"

/* Gives the name of its file without the folder, or "" for any other command. `arguments` is `size`
 * bytes of strings that each end in a NUL, which the last may lack. */
void command_find_script(const char *arguments, size_t size, char out[NAME_MAX + 1]);
