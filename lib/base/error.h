/* Failures travel up as a negative errno, with words for the user beside it. Libraries fill in a
 * `struct error` and never log; the caller at the top reports it once. */
#pragma once

#include "lib/base/cleanup.h"

struct error {
        char message[512]; /* one line that names the cause */
        char remedy[256];  /* what to do about it, or empty */
};

void error_format(struct error *err, int code, const char *format, ...) _printf_(3, 4);

/* Describes a failure, and evaluates to `code`. */
#define error_set(err, code, ...) (error_format(err, 0, __VA_ARGS__), (code))

/* As error_set(), and ends the message with the system's words for `code`. */
#define error_system(err, code, ...)                                                               \
        ({                                                                                         \
                int code_ = (code);                                                                \
                error_format(err, code_, __VA_ARGS__);                                             \
                code_;                                                                             \
        })

#define error_errno(err, ...) error_system(err, negative_errno(), __VA_ARGS__)
#define error_no_memory(err) error_set(err, -ENOMEM, "out of memory")

void error_format_remedy(struct error *err, const char *format, ...) _printf_(2, 3);

/* Adds the remedy to a failure that is already described, and evaluates to `code`. */
#define error_remedy(err, code, ...) (error_format_remedy(err, __VA_ARGS__), (code))

/* The message, or the system's words for `code` where a callee had nothing to add to them. */
const char *error_message(const struct error *err, int code);

/* Writes "program: message", and the remedy on a second line, to stderr. */
void error_print(const struct error *err, int code);
