/* The terminal, through ncurses. Everything is clipped, so any size of window will do. */
#pragma once

#include "client/output/text/terminal.h"

/* Keys that are not characters lie beyond Unicode. */
enum {
        PRESS_UP = 0x110000,
        PRESS_DOWN,
        PRESS_LEFT,
        PRESS_RIGHT,
        PRESS_PAGE_UP,
        PRESS_PAGE_DOWN,
        PRESS_HOME,
        PRESS_END,
        PRESS_OTHER,
        PRESS_ENTER = '\n',
        PRESS_ESCAPE = 0x1b,
        PRESS_BACKSPACE = 0x7f,
};

struct screen;

/* Says why there can be no screen, without touching the terminal. */
int screen_check(struct error *err);

int screen_open(struct screen **out, struct error *err);
/* Leaves the terminal as it was found. */
void screen_close(struct screen *screen);
DEFINE_CLEANUP(struct screen *, screen_close)

/* To be called on SIGWINCH. */
void screen_resize(struct screen *screen);
size_t screen_width(const struct screen *screen);
size_t screen_height(const struct screen *screen);

/* Returns 0 if no key is waiting. */
uint32_t screen_read_key(struct screen *screen);

/* Drawing begins with a clear screen, and shows when it ends. `text` may hold any bytes. Bars in it
 * are coloured. */
void screen_begin(struct screen *screen);
void screen_put(struct screen *screen, size_t line, enum style style, bool is_reversed,
                const char *text);
void screen_end(struct screen *screen);
