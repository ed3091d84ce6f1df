/* Finds the code in which a thread spins: it waits without leaving its CPU. */
#pragma once

#include "lib/base/pattern.h"
#include "query/session/session.h"

/* Fills an empty vector with a flag for each of the session's locations. One spins if its function
 * is known to, or `more` matches it, or if it is in a small loop around a spin hint, such as x86's
 * `pause`. `more` may be NULL. */
int spin_find(const struct session *session, const regex_t *more, byte_vector *is_spinning,
              struct error *err);
