/* What is said on stderr when a recording ends: the user's lines that lead to the cost if most of
 * it is elsewhere, the hottest functions, the peak of any memory, and what to try next. */
#pragma once

#include "lib/base/error.h"

/* `reference` is what the next commands need after -s, or NULL if the session is their default. */
int recap_write(const char *path, const char *reference, struct error *err);
