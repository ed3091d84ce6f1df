/* How wide text is on a terminal. It must be valid UTF-8 without controls. */
#pragma once

#include <stddef.h>

size_t text_width(const char *text);

/* The number of bytes from the start that fit in `width` columns. */
size_t text_fit(const char *text, size_t width);

/* As much of the end as fits. */
const char *text_fit_end(const char *text, size_t width);
