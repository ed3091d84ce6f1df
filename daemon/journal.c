#include "daemon/journal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "lib/base/text.h"

/* That JOURNAL_STREAM is set is not enough: a daemon whose stderr goes elsewhere may inherit it. */
static bool is_stderr_the_journal(void)
{
        struct stat status;
        char identity[48];

        if (fstat(STDERR_FILENO, &status) < 0)
                return false;
        snprintf(identity, sizeof(identity), "%ju:%ju", (uintmax_t)status.st_dev,
                 (uintmax_t)status.st_ino);
        return text_equal(getenv("JOURNAL_STREAM") ?: "", identity);
}

static int send_fields(const struct journal_entry *entry, const char *message)
{
        char *fields[] = {
                text_format("MESSAGE=%s", message),
                text_format("PRIORITY=%d", entry->priority),
                text_format("SYSLOG_IDENTIFIER=hotlined"),
                text_format("HOTLINE_EVENT=%s", entry->event),
                entry->user ? text_format("HOTLINE_UID=%u", *entry->user) : NULL,
                entry->session ? text_format("HOTLINE_SESSION=%u", entry->session) : NULL,
                entry->mode ? text_format("HOTLINE_MODE=%s", entry->mode) : NULL,
                entry->targets ? text_format("HOTLINE_TARGETS=%s", entry->targets) : NULL,
        };
        struct iovec parts[ARRAY_SIZE(fields)];
        int count = 0;

        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
                if (fields[i])
                        parts[count++] = (struct iovec){ fields[i], strlen(fields[i]) };
        int r = sd_journal_sendv(parts, count);

        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
                free(fields[i]);
        return r;
}

void journal_write(const struct journal_entry *entry, const char *format, ...)
{
        char text[1024];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        /* Parts of the text come from clients, and could forge a line or control a terminal. */
        _cleanup_free_ char *message = text_printable(text);
        if (!message)
                return;

        if (!is_stderr_the_journal() || send_fields(entry, message) < 0)
                fprintf(stderr, "hotlined: %s\n", message);
}

void journal_failure(const struct error *err, int code)
{
        journal_write(&(struct journal_entry){ .priority = LOG_ERR, .event = "failure" }, "%s",
                      error_message(err, code));
}
