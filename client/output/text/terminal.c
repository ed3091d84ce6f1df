#include "client/output/text/terminal.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"

/* No query tells whether a terminal has OSC 8, and some that lack it print the sequence. */
static bool knows_links(void)
{
        static const struct {
                const char *variable, *start;
        } signs[] = {
                { "VTE_VERSION", "" },
                { "KONSOLE_VERSION", "" },
                { "WT_SESSION", "" },
                { "TERM_PROGRAM", "iTerm" },
                { "TERM_PROGRAM", "WezTerm" },
                { "TERM_PROGRAM", "vscode" },
                { "TERM", "xterm-kitty" },
                { "TERM", "xterm-ghostty" },
                { "TERM", "foot" },
                { "TERM", "alacritty" },
        };
        const char *choice = getenv("HOTLINE_LINKS");

        if (choice && choice[0])
                return !text_equal(choice, "0");
        if (text_after(getenv("TERM") ?: "", "screen"))
                return false;

        for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
                const char *value = getenv(signs[i].variable);
                if (value && text_after(value, signs[i].start))
                        return true;
        }
        return false;
}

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

        bool has_colour =
                is_terminal && !(no_colour && no_colour[0]) && !(kind && text_equal(kind, "dumb"));
        return (struct terminal){ .file = file,
                                  .width = width,
                                  .has_colour = has_colour,
                                  .has_links = has_colour && knows_links() };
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
        terminal.has_links &= strstr(pager, "less") != NULL;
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

bool terminal_begin_link(const struct terminal *terminal, const char *path)
{
        char host[HOST_NAME_MAX + 1] = "";
        struct stat status;

        if (!terminal->has_links || !path || path[0] != '/' || stat(path, &status) < 0 ||
            !S_ISREG(status.st_mode) || gethostname(host, sizeof(host)) < 0)
                return false;

        fprintf(terminal->file, "\033]8;;file://%s", host);
        for (const unsigned char *p = (const unsigned char *)path; *p; p++)
                if (*p < 0x80 && (isalnum(*p) || strchr("/._-", *p)))
                        fputc(*p, terminal->file);
                else
                        fprintf(terminal->file, "%%%02X", *p);
        fputs("\033\\", terminal->file);
        return true;
}

void terminal_end_link(const struct terminal *terminal)
{
        fputs("\033]8;;\033\\", terminal->file);
}

enum {
        NARROWEST_LINE = 20,
        WRAP_INDENT = 2,
};

/* The later lines of a text are indented beyond its first. */
static size_t hanging_margin(const char *text)
{
        return MIN(strspn(text, " ") + WRAP_INDENT, (size_t)NARROWEST_LINE / 2);
}

/* The bytes of `rest` that go on one line. */
static size_t wrap(const char *rest, size_t width, size_t margin)
{
        size_t length = width ? text_fit(rest, MAX(width, NARROWEST_LINE) - margin) : strlen(rest);
        const char *space = rest[length] ? memrchr(rest, ' ', length + 1) : NULL;

        return space && space > rest ? (size_t)(space - rest) : length;
}

size_t terminal_count_lines(size_t width, const char *text)
{
        _cleanup_free_ char *printable = text_printable(text);
        size_t count = 0;

        for (const char *rest = printable ?: ""; *rest; rest += strspn(rest, " "))
                rest += wrap(rest, width, count++ ? hanging_margin(printable) : 0);
        return count;
}

void terminal_line(const struct terminal *terminal, enum style style, const char *format, ...)
{
        va_list arguments;

        va_start(arguments, format);
        _cleanup_free_ char *raw = text_vformat(format, arguments);
        va_end(arguments);

        _cleanup_free_ char *text = raw ? text_printable(raw) : NULL;
        if (!text)
                return;

        const char *rest = text;
        do {
                size_t margin = rest == text ? 0 : hanging_margin(text);
                size_t length = wrap(rest, terminal->width, margin);

                terminal_style(terminal, style);
                fprintf(terminal->file, "%*s%.*s", (int)margin, "", (int)length, rest);
                terminal_style(terminal, STYLE_PLAIN);
                fputc('\n', terminal->file);
                rest += length + strspn(rest + length, " ");
        } while (*rest);
}
