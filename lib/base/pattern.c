#include "lib/base/pattern.h"

#include "lib/base/vector.h"

void pattern_free(regex_t *pattern)
{
        if (pattern)
                regfree(pattern);
        free(pattern);
}

int pattern_compile(const char *text, regex_t **out, struct error *err)
{
        _cleanup_vector_ VECTOR(char) spelled = { 0 };
        _cleanup_free_ regex_t *pattern = malloc(sizeof(*pattern));
        if (!pattern || vector_reserve(&spelled, strlen(text) * strlen("[0-9]") + 1) < 0)
                return error_no_memory(err);

        /* People bring \d from pprof and Perl, and to regcomp() it is a plain d. There is room for
         * the longest result, so appending cannot fail. */
        for (const char *p = text; *p; p++) {
                size_t length = p[0] == '\\' && p[1] ? 2 : 1;
                if (length == 2 && p[1] == 'd')
                        vector_append(&spelled, "[0-9]", strlen("[0-9]"));
                else
                        vector_append(&spelled, p, length);
                p += length - 1;
        }
        spelled.items[spelled.count] = '\0';

        int result = regcomp(pattern, spelled.items, REG_EXTENDED | REG_NOSUB);
        if (result != 0) {
                char reason[128];
                regerror(result, pattern, reason, sizeof(reason));
                error_format(err, 0, "'%s' is not a regular expression: %s", text, reason);
                return error_remedy(
                        err, -EINVAL,
                        "Put a backslash before any of ( ) [ { * + ? . | that stands for itself.");
        }

        *out = take_pointer(pattern);
        return 0;
}
