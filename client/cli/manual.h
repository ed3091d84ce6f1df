/* The reference of commands in hotline(1). */
#pragma once

#include "client/cli/command.h"

/* Writes the command's section in the syntax of scdoc(5). It says all that the help does. */
int manual_write(const struct command *command, FILE *file);
