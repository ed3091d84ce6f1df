#include "client/output/text/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <wchar.h>

#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"

struct terminal terminal_of(FILE *file)
{
        const char *no_colour = getenv("NO_COLOR"), *kind = getenv("TERM"),
                   *columns = getenv("COLUMNS");
        bool is_terminal = isatty(fileno(file));
        struct winsize size = { 0 };
        uint64_t width = 0;

        if (is_terminal && ioctl(fileno(file), TIOCGWINSZ, &size) == 0)
                width = size.ws_col;
        if (!width && columns)
                log_ignored(parse_unsigned(columns, UINT16_MAX, &width), /* err= */ NULL,
                            "reading COLUMNS");

        return (struct terminal){ .file = file,
                                  .width = width,
                                  .has_colour = is_terminal && !(no_colour && no_colour[0]) &&
                                                !(kind && text_equal(kind, "dumb")) };
}

static const char *pager_command(void)
{
        const char *chosen = getenv("HOTLINE_PAGER") ?: getenv("PAGER");

        return chosen ?: "command -v less >/dev/null && exec less || exec cat";
}

struct terminal terminal_open_paged(void)
{
        struct terminal terminal = terminal_of(stdout);
        const char *pager = pager_command();
        const char *kind = getenv("TERM");
        int ends[2];

        if (!isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO) || !pager[0] || !kind ||
            text_equal(kind, "dumb"))
                return terminal;

        if (pipe2(ends, O_CLOEXEC) < 0) {
                log_ignored(negative_errno(), /* err= */ NULL, "making a pipe to the pager");
                return terminal;
        }
        _cleanup_close_ int theirs = ends[0];
        _cleanup_close_ int ours = ends[1];

        fflush(stdout);
        pid_t pid = fork();
        if (pid == 0) {
                /* less is to quit at once if the text fits the screen, and to offer no shell under
                 * sudo. */
                setenv("LESS", "FRX", /* overwrite= */ false);
                if (getenv("SUDO_UID"))
                        setenv("LESSSECURE", "1", /* overwrite= */ true);
                dup2(theirs, STDIN_FILENO);
                execl("/bin/sh", "sh", "-c", pager, NULL);
                _exit(EXIT_FAILURE);
        }

        if (pid < 0 || dup2(ours, STDOUT_FILENO) < 0) {
                log_ignored(negative_errno(), /* err= */ NULL, "starting the pager");
                return terminal;
        }

        /* The pager has the terminal, and we must not leave before it does. */
        signal(SIGPIPE, SIG_IGN);
        signal(SIGINT, SIG_IGN);
        terminal.pager = pid;
        return terminal;
}

void terminal_close(struct terminal *terminal)
{
        if (!terminal->pager)
                return;

        fflush(stdout);
        clearerr(stdout);
        _cleanup_close_ int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
        dup2(null, STDOUT_FILENO);
        TEMP_FAILURE_RETRY(waitpid(terminal->pager, /* status= */ NULL, 0));
        terminal->pager = 0;
}

void terminal_style(const struct terminal *terminal, enum style style)
{
        static const char *const codes[] = {
                [STYLE_PLAIN] = "",  [STYLE_BOLD] = "1", [STYLE_DIM] = "2",
                [STYLE_WARM] = "33", [STYLE_HOT] = "31", [STYLE_GOOD] = "32"
        };

        if (terminal->has_colour)
                fprintf(terminal->file, "\033[%sm", codes[style]);
}

static size_t character_width(uint32_t character)
{
        int width = character < 0x80 ? 1 : wcwidth((wchar_t)character);
        return width < 0 ? 1 : width;
}

size_t text_width(const char *text)
{
        size_t width = 0;

        while (*text)
                width += character_width(text_next_character(&text));
        return width;
}

size_t text_fit(const char *text, size_t width)
{
        const char *end = text;

        for (const char *next = text; *next; end = next) {
                size_t needed = character_width(text_next_character(&next));
                if (needed > width)
                        break;
                width -= needed;
        }
        return end - text;
}

void terminal_line(const struct terminal *terminal, enum style style, const char *format, ...)
{
        const size_t narrowest = 20, indent = 2;
        _cleanup_free_ char *raw = NULL;
        va_list arguments;

        va_start(arguments, format);
        if (vasprintf(&raw, format, arguments) < 0)
                raw = NULL;
        va_end(arguments);

        _cleanup_free_ char *text = raw ? text_printable(raw) : NULL;
        if (!text)
                return;

        const char *rest = text;
        do {
                size_t margin = rest == text ? 0 : indent;
                size_t length = terminal->width
                                        ? text_fit(rest, MAX(terminal->width, narrowest) - margin)
                                        : strlen(rest);
                const char *space = rest[length] ? memrchr(rest, ' ', length + 1) : NULL;
                if (space && space > rest)
                        length = space - rest;

                terminal_style(terminal, style);
                fprintf(terminal->file, "%*s%.*s", (int)margin, "", (int)length, rest);
                terminal_style(terminal, STYLE_PLAIN);
                fputc('\n', terminal->file);
                rest += length + strspn(rest + length, " ");
        } while (*rest);
}
