/* gcov does not say which function a line is in if the line is in another file than the function:
 * an action of a grammar, or a body that is included. The session's own code may tell. */
#pragma once

#include "client/import/matching.h"

/* Moves each count of a function that `holds_stray_lines` to the one function that has its line in
 * the session, if there is one and no line of that file is in several. Returns 0 or -ENOMEM. */
int stray_lines_adopt(const struct session *session, const struct matching *matching,
                      struct imported *imported);
