/* Strings. Names and source text come from the target, and may hold any bytes at all. */
#pragma once

#include <stdarg.h>
#include <string.h>

#include "lib/base/cleanup.h"

static inline bool text_equal(const char *a, const char *b)
{
        return strcmp(a, b) == 0;
}

/* Returns what follows `prefix`, or NULL if the text does not start with it. */
static inline const char *text_after(const char *text, const char *prefix)
{
        size_t length = strlen(prefix);
        return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static inline bool text_ends_with(const char *text, const char *suffix)
{
        size_t length = strlen(text), tail = strlen(suffix);
        return length >= tail && text_equal(text + length - tail, suffix);
}

static inline const char *text_basename(const char *path)
{
        const char *slash = strrchr(path, '/');
        return slash ? slash + 1 : path;
}

/* Copies as much as fits, always with a NUL, so `size` is at least 1. */
void text_copy(char *out, size_t size, const char *text);

/* Returns a string to free, or NULL if memory ran out. So do the four functions below. */
char *text_format(const char *format, ...) _printf_(1, 2);
char *text_vformat(const char *format, va_list arguments) _printf_(1, 0);

/* Valid UTF-8: any other byte is read as Latin-1. */
char *text_utf8(const char *text);

/* Valid UTF-8 that cannot control a terminal or break a line: controls are spelled as \xNN. */
char *text_printable(const char *text);

/* Turns arguments that each end in a NUL into a line as a shell would take it. */
char *text_command_line(const char *arguments, size_t size);

enum {
        LONGEST_CHARACTER = 4
};

/* Writes a character as UTF-8, with no NUL, and returns its length. */
size_t text_put_character(char out[LONGEST_CHARACTER], uint32_t character);

/* Decodes the character at `*text`, which is not at the NUL, and moves past it. A byte that is not
 * part of valid UTF-8 is read as Latin-1. */
uint32_t text_next_character(const char **text);
