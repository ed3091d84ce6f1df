/* Writes untrusted text into SVG, and into Graphviz's quoted strings. */
#pragma once

#include "lib/base/cleanup.h"

enum markup {
        MARKUP_XML,
        MARKUP_DOT
};

/* Text that is wider than `width` columns, at least 1, loses its end to an ellipsis. Controls are
 * spelled as they are on a terminal. Returns 0 or -ENOMEM. */
int markup_write(FILE *file, enum markup markup, const char *text, size_t width);

/* The same for a function's name, which keeps its last part. */
int markup_write_name(FILE *file, enum markup markup, const char *name, size_t width);
