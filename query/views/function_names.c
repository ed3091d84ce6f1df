#include "query/views/function_names.h"

#include <ctype.h>

#include "lib/base/text.h"

enum {
        LONGEST_COMPARED = 128
};

const char *name_as_shown(const struct profile *profile, const char *name)
{
        return profile->filter->has_full_names
                       ? name
                       : short_names_find(&profile->session->short_names, name);
}

int name_shorten_both(const struct profile *first, const struct profile *second,
                      struct short_names *out)
{
        const struct profile *both[] = { first, second };

        for (size_t i = 0; i < ARRAY_SIZE(both) && !first->filter->has_full_names; i++)
                vector_foreach(name, &both[i]->session->short_names.names.keys)
                        if (short_names_add(out, name->data) < 0)
                                return -ENOMEM;
        return short_names_settle(out);
}

/* Whether a name ends before `rest`, but for its arguments, template arguments or ABI tag. */
static bool ends_name(const char *rest)
{
        if (!rest[0] || rest[0] == '(')
                return true;

        /* In solve<int>::step, `solve` is a class. */
        return strchr("<[ ", rest[0]) && !strstr(strrchr(rest, '>') ?: rest, "::");
}

bool name_has_short_form(const char *name, const char *query)
{
        int nesting = 0;

        for (const char *p = name; *p; p++) {
                bool starts_name = nesting == 0 && (p == name || strchr(":. *~", p[-1]));
                const char *rest = starts_name ? text_after(p, query) : NULL;
                if (rest && ends_name(rest))
                        return true;

                if (*p == '<' || *p == '(')
                        nesting++;
                else if (nesting > 0 && (*p == '>' || *p == ')'))
                        nesting--;
        }
        return false;
}

/* The length of the first `length` bytes without a mark at their end. A mark that has a `closing`
 * has a number before that. */
static size_t without_mark(const char *text, size_t length, const char *opening, char closing)
{
        size_t end = length;

        if (closing) {
                if (end < 2 || text[end - 1] != closing || !isdigit((unsigned char)text[end - 2]))
                        return length;
                for (end--; end > 0 && isdigit((unsigned char)text[end - 1]);)
                        end--;
        }

        size_t size = strlen(opening);
        return end > size && strncmp(text + end - size, opening, size) == 0 ? end - size : length;
}

size_t name_length_without_marks(const char *text)
{
        size_t length = without_mark(text, strlen(text), " [", ']');

        length = without_mark(text, length, " <cycle ", '>');
        length = without_mark(text, length, " (recursive)", /* closing= */ 0);
        return without_mark(text, length, " (inlined)", /* closing= */ 0);
}

int name_is_printed_as(const struct session *session, const char *name, const char *text)
{
        _cleanup_free_ char *printable = text_printable(name);
        _cleanup_free_ char *utf8 = text_utf8(name);
        if (!printable || !utf8)
                return -ENOMEM;

        if (text_equal(printable, text + (text[0] == '\'')) || text_equal(printable, text) ||
            text_equal(utf8, text))
                return 1;

        return short_name_stands_for(text, name, short_names_find(&session->short_names, name));
}

const char *name_outlined_suffix(const char *name)
{
        static const char *const suffixes[] = { "._omp_fn.", ".omp_outlined", "._loopfn." };

        for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
                const char *suffix = strstr(name, suffixes[i]);
                if (suffix)
                        return suffix;
        }
        return NULL;
}

size_t name_edits_into(const char *query, const char *name)
{
        size_t length = strnlen(query, LONGEST_COMPARED);
        size_t column[LONGEST_COMPARED + 1];
        size_t fewest = length;

        for (size_t i = 0; i <= length; i++)
                column[i] = i;
        for (; *name; name++) {
                size_t diagonal = 0;
                for (size_t i = 1; i <= length; i++) {
                        size_t replaced = diagonal + (tolower((unsigned char)query[i - 1]) !=
                                                      tolower((unsigned char)*name));
                        diagonal = column[i];
                        column[i] = MIN(replaced, MIN(column[i], column[i - 1]) + 1);
                }
                fewest = MIN(fewest, column[length]);
        }
        return fewest;
}
