/* What is said on stderr when a recording ends: its hottest functions, and what to try next. */
#pragma once

#include "lib/base/error.h"

/* `output` is the session's file as the user named it, or NULL if the session is in the store. */
int recap_write(const char *path, const char *output, struct error *err);
