#include "client/output/text/progress.h"

#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

/* The cursor is put back, so that a command's own output goes on where it was. */
static void write_at(size_t column, const char *text)
{
        fprintf(stderr, "\0337\033[%zuG\033[K%s\0338", column, text);
}

static bool can_draw(void)
{
        const char *kind = getenv("TERM");
        pid_t foreground = tcgetpgrp(STDERR_FILENO);

        return isatty(STDERR_FILENO) && !(kind && text_equal(kind, "dumb")) &&
               (foreground <= 0 || foreground == getpgrp());
}

void progress_show(struct progress *progress, uint64_t elapsed_ns, uint64_t samples, uint64_t lost)
{
        char limit[32] = "", losses[64] = "", text[192];
        if (!can_draw())
                return;

        if (progress->duration_ns)
                snprintf(limit, sizeof(limit), " of %g", (double)progress->duration_ns / NS_PER_S);
        if (lost)
                snprintf(losses, sizeof(losses), ", %s lost", format_integer(lost).text);
        size_t length = snprintf(text, sizeof(text), "%.1f%s s, %s samples%s",
                                 (double)elapsed_ns / NS_PER_S, limit, format_integer(samples).text,
                                 losses);

        size_t width = terminal_of(stderr).width ?: 80;
        if (length >= width)
                return;

        progress_clear(progress);
        progress->shown_at = progress->shares_terminal ? width - length : 1;
        write_at(progress->shown_at, text);
}

void progress_clear(struct progress *progress)
{
        if (progress->shown_at)
                write_at(progress->shown_at, "");
        progress->shown_at = 0;
}
