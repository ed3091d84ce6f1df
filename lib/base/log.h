/* The debug log. With HOTLINE_LOG=debug in its environment, a program writes a line to stderr for
 * each failure that it carries on from. What a user has to know is an error or a session's note. */
#pragma once

#include "lib/base/error.h"

bool log_is_enabled(void);

/* Logs a failure that the caller ignores, as "FILE:LINE: ignored: WHAT: CAUSE". Does nothing unless
 * `code` is negative, so it can be given the result of a call. The cause is the message in `err`,
 * or the system's words for `code` if `err` is NULL or empty. Leaves errno alone. */
#define log_ignored(code, err, ...) log_ignored_at(__FILE__, __LINE__, code, err, __VA_ARGS__)

void log_ignored_at(const char *file, int line, int code, const struct error *err,
                    const char *format, ...) _printf_(5, 6);
