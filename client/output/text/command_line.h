/* What to show of a command line that is too long to show whole. */
#pragma once

/* The argument that is most likely to be the file that the command works on, or NULL if none looks
 * like a file. It points into `text`, and ends at the next space. */
const char *command_line_find_file(const char *text);
