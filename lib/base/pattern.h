/* Regular expressions as people type them. */
#pragma once

#include <regex.h>

#include "lib/base/error.h"

/* Compiles a POSIX extended expression, which may also use \d. */
int pattern_compile(const char *text, regex_t **out, struct error *err);
void pattern_free(regex_t *pattern);
DEFINE_CLEANUP(regex_t *, pattern_free)

static inline bool pattern_matches(const regex_t *pattern, const char *text)
{
        return text && regexec(pattern, text, 0, NULL, 0) == 0;
}
