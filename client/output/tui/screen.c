#include "client/output/tui/screen.h"

#define NCURSES_WIDECHAR 1
#include <assert.h>
#include <curses.h>
#include <sys/ioctl.h>
#include <term.h>

#include "lib/base/text.h"

enum {
        PAIR_WARM = 1,
        ESCAPE_DELAY_MS = 25,
        FULL_BLOCK = 0x2588,
        THINNEST_BLOCK = 0x258f,
};

struct screen {
        SCREEN *curses;
        attr_t warm;
};

int screen_check(struct error *err)
{
        const char *instead = "`hotline report` prints the same as text, JSON or CSV.";
        int status;

        if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
                error_format(err, 0, "top needs a terminal");
                return error_remedy(err, -ENOTTY, "%s", instead);
        }

        bool is_known = setupterm(NULL, STDOUT_FILENO, &status) == OK;
        bool can_move = is_known && tigetstr("cup");
        if (is_known)
                del_curterm(cur_term);
        if (can_move)
                return 0;

        error_format(err, 0, "top cannot draw on a terminal of the type '%s'",
                     getenv("TERM") ?: "");
        return error_remedy(err, -ENOTTY, "Set TERM, as in TERM=xterm. %s", instead);
}

int screen_open(struct screen **out, struct error *err)
{
        _cleanup_free_ struct screen *screen = calloc(1, sizeof(*screen));
        if (!screen)
                return error_no_memory(err);

        screen->curses = newterm(/* type= */ NULL, stdout, stdin);
        if (!screen->curses)
                return error_set(err, -ENOTTY, "cannot set the terminal up");

        cbreak();
        noecho();
        keypad(stdscr, TRUE);
        nodelay(stdscr, TRUE);
        set_escdelay(ESCAPE_DELAY_MS);
        curs_set(0);
        screen_resize(screen);

        if (terminal_of(stdout).has_colour && has_colors() && start_color() == OK &&
            use_default_colors() == OK && init_pair(PAIR_WARM, COLOR_YELLOW, -1) == OK)
                screen->warm = COLOR_PAIR(PAIR_WARM);
        *out = take_pointer(screen);
        return 0;
}

void screen_close(struct screen *screen)
{
        endwin();
        delscreen(screen->curses);
        free(screen);
}

void screen_resize(_unused_ struct screen *screen)
{
        struct winsize size;

        if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
                resize_term(size.ws_row, size.ws_col);
        clearok(curscr, TRUE);
}

size_t screen_width(_unused_ const struct screen *screen)
{
        return MAX(COLS, 1);
}

size_t screen_height(_unused_ const struct screen *screen)
{
        return MAX(LINES, 1);
}

uint32_t screen_read_key(_unused_ struct screen *screen)
{
        static const uint32_t keys[][2] = {
                { KEY_UP, PRESS_UP },         { KEY_DOWN, PRESS_DOWN },
                { KEY_LEFT, PRESS_LEFT },     { KEY_RIGHT, PRESS_RIGHT },
                { KEY_PPAGE, PRESS_PAGE_UP }, { KEY_NPAGE, PRESS_PAGE_DOWN },
                { KEY_HOME, PRESS_HOME },     { KEY_END, PRESS_END },
                { KEY_ENTER, PRESS_ENTER },   { KEY_BACKSPACE, PRESS_BACKSPACE }
        };
        wint_t key;

        int r = get_wch(&key);
        if (r == ERR)
                return 0;
        if (r == OK && key == '\b')
                return PRESS_BACKSPACE;
        if (r == OK)
                return key ?: PRESS_OTHER;

        for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
                if (keys[i][0] == key)
                        return keys[i][1];
        return PRESS_OTHER;
}

void screen_begin(_unused_ struct screen *screen)
{
        erase();
}

void screen_put(struct screen *screen, size_t line, enum style style, bool is_reversed,
                const char *text)
{
        const attr_t looks[] = { [STYLE_PLAIN] = A_NORMAL,
                                 [STYLE_BOLD] = A_BOLD,
                                 [STYLE_DIM] = A_DIM,
                                 [STYLE_WARM] = screen->warm,
                                 [STYLE_HOT] = screen->warm | A_BOLD };

        assert(style < ARRAY_SIZE(looks));
        attr_t look = is_reversed ? A_REVERSE | (looks[style] & A_BOLD) : looks[style];
        _cleanup_free_ char *printable = text_printable(text);

        if (!printable || line >= screen_height(screen))
                return;
        printable[text_fit(printable, screen_width(screen))] = '\0';

        mvhline((int)line, 0, ' ' | look, COLS);
        for (const char *rest = printable; *rest;) {
                wchar_t character = (wchar_t)text_next_character(&rest);
                bool is_bar = character >= FULL_BLOCK && character <= THINNEST_BLOCK;

                attrset(is_bar && !is_reversed ? screen->warm : look);
                addnwstr(&character, 1);
        }
        attrset(A_NORMAL);
}

void screen_end(_unused_ struct screen *screen)
{
        refresh();
}
