/* The files that a command will have mapped before its first instruction. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Finds the real path of the command's program, or for a script that of its interpreter. */
bool first_program_of(const char *command, char path[PATH_MAX]);

/* Returns their real paths, one a line, or NULL if memory ran out. For a script they are its
 * interpreter's. What cannot be found out is left out, and will be probed when it is mapped. */
char *first_files_of(const char *command);
