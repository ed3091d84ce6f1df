#include "lib/naming/command_script.h"

#include "lib/base/text.h"
#include "lib/naming/installed.h"

/* The words of a command line, one at a time. */
struct words {
        const char *rest;
        size_t size;
        char word[PATH_MAX];
};

static bool next_word(struct words *words)
{
        if (words->size == 0)
                return false;

        size_t length = strnlen(words->rest, words->size), used = MIN(length + 1, words->size);
        snprintf(words->word, sizeof(words->word), "%.*s", (int)length, words->rest);
        words->rest += used;
        words->size -= used;
        return true;
}

/* Stops at the first word that is no option. Each string has rules for options: those whose value
 * is the next word, and those that take the place of a script. */
static const char *find_operand(struct words *words, const char *with_value, const char *instead)
{
        while (next_word(words) && !installed_rules_match(instead, words->word)) {
                if (words->word[0] != '-')
                        return words->word;
                if (installed_rules_match(with_value, words->word))
                        next_word(words);
        }
        return "";
}

/* R's front end has turned each space into "~+~". What follows --args is the script's own. */
static const char *find_r_script(struct words *words)
{
        while (next_word(words) && !text_equal(words->word, "--args")) {
                const char *path = text_equal(words->word, "-f") && next_word(words)
                                           ? words->word
                                           : text_after(words->word, "--file=");
                if (!path)
                        continue;

                for (char *space; (space = strstr(words->word, "~+~"));) {
                        *space = ' ';
                        memmove(space + 1, space + 3, strlen(space + 3) + 1);
                }
                return path;
        }
        return "";
}

void command_find_script(const char *arguments, size_t size, char out[NAME_MAX + 1])
{
        struct words words = { .rest = arguments, .size = size };
        const char *program = next_word(&words) ? text_basename(words.word) : "", *path = "";

        if (text_equal(program, "R"))
                path = find_r_script(&words);
        else if (installed_rules_match("python python? python?.*", program))
                path = find_operand(&words, "-*W -*X --check-hash-based-pycs",
                                    "- !--* !-W* !-X* !-?W* !-?X* -*c* -*m*");
        else if (installed_rules_match("octave octave-cli* octave-gui*", program))
                path = find_operand(&words, "-p --*path", "--eval*");
        text_copy(out, NAME_MAX + 1, text_basename(path));
}
