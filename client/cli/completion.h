/* What may come next on a command line. The scripts in completions/ ask for it, with
 * `hotline __complete WORD...`. The answer is in lines:
 *
 *   1. what the shell is to offer:
 *        words      the candidates below
 *        list       the same, as an item of a list with commas
 *        sessions   the candidates, and files named *.hotline
 *        files, folders, processes, units
 *                   what the shell finds by itself; processes go in a list with commas
 *        command    another program's command line
 *   2. the start of the last word that is not part of the value, such as "--by=process,". For
 *      `command` it is the number of words before that command line.
 *   3. and on: a candidate, a tab, and its description, which may be empty. The shell picks those
 *      that fit what has been typed.
 */
#pragma once

#include "client/cli/command.h"

/* `commands` ends with NULL. `words` are those after the program's name. The last of them is the
 * one to complete, up to the cursor, and may be empty. */
void completion_write(const struct command *const commands[], const char *const words[],
                      size_t count, FILE *file);
