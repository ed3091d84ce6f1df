#include "lib/base/log.h"

#include <stdarg.h>

#include "lib/base/text.h"

bool log_is_enabled(void)
{
        const char *level = getenv("HOTLINE_LOG");

        return level && text_equal(level, "debug");
}

void log_ignored_at(const char *file, int line, int code, const struct error *err,
                    const char *format, ...)
{
        if (code >= 0 || !log_is_enabled())
                return;

        int saved_errno = errno;
        char what[256];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(what, sizeof(what), format, arguments);
        va_end(arguments);

        const char *cause = err ? error_message(err, code) : strerror(-code);
        _cleanup_free_ char *text = text_format("%s: %s", what, cause);
        _cleanup_free_ char *printable = text ? text_printable(text) : NULL;

        fprintf(stderr, "%s: %s:%d: ignored: %s\n", program_invocation_short_name,
                text_basename(file), line, printable ?: strerror(-code));
        errno = saved_errno;
}
