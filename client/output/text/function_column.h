/* Fits a column of functions into a width. A cell is a name, with the lines of a tree before it and
 * marks such as " (inlined)" after it. */
#pragma once

#include "lib/naming/short_names.h"

/* Replaces each text that is too wide by one in the arena. Names that differ still do, also from
 * the `others`, which may be NULL. The texts are printable. Returns 0 or -ENOMEM. */
int function_column_fit(string_vector *texts, size_t width, const struct short_names *others,
                        struct arena *arena);
