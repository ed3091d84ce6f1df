#include "lib/base/error.h"

#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>

#include "lib/base/text.h"

/* Any call can meet the limit, and the remedy is always the same. */
static void advise_on_descriptors(struct error *err)
{
        struct rlimit limit;

        if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
                error_format_remedy(
                        err,
                        "The limit of %s is %llu open files. Raise it with `ulimit -n`, "
                        "or for a service with LimitNOFILE=.",
                        program_invocation_short_name, (unsigned long long)limit.rlim_cur);
}

void error_format(struct error *err, int code, const char *format, ...)
{
        /* An argument may be the message that this one replaces. */
        struct error fresh = { 0 };
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(fresh.message, sizeof(fresh.message), format, arguments);
        va_end(arguments);

        if (code < 0) {
                size_t used = strlen(fresh.message);
                snprintf(fresh.message + used, sizeof(fresh.message) - used, ": %s",
                         strerror(-code));
        }
        *err = fresh;
        if (code == -EMFILE)
                advise_on_descriptors(err);
}

void error_format_remedy(struct error *err, const char *format, ...)
{
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(err->remedy, sizeof(err->remedy), format, arguments);
        va_end(arguments);
}

const char *error_message(const struct error *err, int code)
{
        return err->message[0] ? err->message : strerror(-code);
}

void error_print(const struct error *err, int code)
{
        _cleanup_free_ char *message = text_printable(error_message(err, code));
        _cleanup_free_ char *remedy = text_printable(err->remedy);

        fprintf(stderr, "%s: %s\n", program_invocation_short_name, message ?: strerror(-code));
        if (remedy && remedy[0])
                fprintf(stderr, "  %s\n", remedy);
}
