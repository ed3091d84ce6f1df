#include "lib/naming/source_search.h"

#include <ctype.h>

#include "lib/base/text.h"

enum {
        MOST_TAILS = 12,
        LINES_OF_DECLARATION = 2, /* either way from the line that debug information gives */
};

void source_candidates_free(struct source_candidates *candidates)
{
        vector_free(&candidates->all);
        arena_free(&candidates->paths);
}

static int add(struct source_candidates *out, struct source_candidate candidate)
{
        if (!candidate.path)
                return -ENOMEM;
        return candidate.opener->open ? vector_push(&out->all, candidate) : 0;
}

/* A path comes from a binary, and must not lead out of the folder in which it is sought. */
static bool leaves_folder(const char *tail)
{
        return text_after(tail, "../") || strstr(tail, "/../");
}

static size_t count_slashes(const char *path)
{
        size_t count = 0;

        for (; *path; path++)
                count += *path == '/';
        return count;
}

/* Adds `tail`, which is the path without some of its first folders, below each of the search's. */
static int add_tail(const struct source_search *search, const struct file_opener *opener,
                    const char *tail, bool is_whole, struct source_candidates *out)
{
        tail = text_after(tail, "./") ?: tail;
        for (size_t i = 0; search->folders && i < search->folders->count; i++) {
                struct source_candidate candidate = {
                        .path = arena_printf(&out->paths, "%s/%s", search->folders->items[i], tail),
                        .opener = &search->user_opener,
                        .is_guess = !is_whole,
                };
                if (add(out, candidate) < 0)
                        return -ENOMEM;

                candidate.opener = opener;
                if (add(out, candidate) < 0)
                        return -ENOMEM;
        }
        if (!search->working_folder)
                return 0;

        return add(out,
                   (struct source_candidate){
                           .path = arena_printf(&out->paths, "%s/%s", search->working_folder, tail),
                           .opener = opener,
                           .is_guess = true,
                   });
}

int source_search_list(const struct source_search *search, const struct file_opener *opener,
                       const char *path, struct source_candidates *out)
{
        if (path[0] == '/' &&
            add(out, (struct source_candidate){ .path = path, .opener = opener }) < 0)
                return -ENOMEM;

        size_t tails_left = count_slashes(path) + 1;
        for (const char *tail = path; tails_left > 0;
             tails_left--, tail = strchrnul(tail, '/') + 1) {
                if (tails_left > MOST_TAILS || tail[0] == '/' || leaves_folder(tail))
                        continue;

                int r = add_tail(search, opener, tail, /* is_whole= */ tail == path, out);
                if (r < 0)
                        return r;
        }
        return 0;
}

static bool is_in_word(char character)
{
        return isalnum((unsigned char)character) || character == '_' || character & 0x80;
}

/* Case is ignored, as Fortran and Pascal ignore it. */
static bool has_word(const char *line, const char *word, size_t length)
{
        for (const char *p = line; *p; p++)
                if ((p == line || !is_in_word(p[-1])) && strncasecmp(p, word, length) == 0 &&
                    !is_in_word(p[length]))
                        return true;
        return false;
}

/* The compiler names such a function after the one around it, which is declared further up. */
static bool is_anonymous(const char *function)
{
        return strchr(function, '{') || strchr(function, '$') || strstr(function, "omp_") ||
               strstr(function, ".func");
}

bool source_declares(char *const *lines, size_t line_count, const char *function, uint32_t line)
{
        if (line == 0 || line > line_count)
                return false;

        size_t first = is_anonymous(function) ? 0 : line - MIN(line, LINES_OF_DECLARATION + 1);
        size_t end = MIN(line + LINES_OF_DECLARATION, line_count);
        int depth = 0; /* in a template's arguments, whose words are too common to prove anything */

        for (const char *word = function; *word;) {
                size_t length = 0;
                while (is_in_word(word[length]))
                        length++;

                for (size_t i = first; length > 0 && depth == 0 && i < end; i++)
                        if (has_word(lines[i], word, length))
                                return true;

                depth += (*word == '<') - (*word == '>');
                word += MAX(length, 1);
        }
        return false;
}
