/* Where text goes, and what it may use there. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

struct terminal {
        FILE *file;
        size_t width; /* 0 for no limit */
        bool has_colour;
        pid_t pager;
};

struct terminal terminal_of(FILE *file);

/* Standard output, through a pager if that is a terminal. */
struct terminal terminal_open_paged(void);

/* Waits for the pager. */
void terminal_close(struct terminal *terminal);

enum style {
        STYLE_PLAIN,
        STYLE_BOLD,
        STYLE_DIM,
        STYLE_WARM,
        STYLE_HOT,
        STYLE_GOOD
};

void terminal_style(const struct terminal *terminal, enum style style);

/* Writes one line, wrapped between words to fit. Controls are escaped, so the text may be
 * untrusted. */
void terminal_line(const struct terminal *terminal, enum style style, const char *format, ...)
        _printf_(3, 4);

/* The width in columns. Here and in text_fit(), `text` is valid UTF-8 without controls. */
size_t text_width(const char *text);

/* The number of bytes from the start that fit in `width`. */
size_t text_fit(const char *text, size_t width);
