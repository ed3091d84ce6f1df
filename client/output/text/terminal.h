/* Where text goes, and what it may use there. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/base/text_width.h"

struct terminal {
        FILE *file;
        size_t width; /* 0 for no limit */
        bool has_colour;
        bool has_links;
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

/* How many lines terminal_line() makes of the text, on a terminal of this width. */
size_t terminal_count_lines(size_t width, const char *text);

/* What is written between these two is a link to the file, if the terminal has links and the file
 * is on this machine. The first returns whether the second is needed. `path` may be NULL. */
bool terminal_begin_link(const struct terminal *terminal, const char *path);
void terminal_end_link(const struct terminal *terminal);
