#include "client/cli/completion.h"

#include <assert.h>

#include "client/cli/help.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "query/views/store_listing.h"

/* What the words before the last one leave open. */
struct position {
        const struct option_spec *awaits_value; /* or NULL */
        bool has_options_ended;
        size_t command_line; /* the index of the word that starts one, or 0 */
};

static void write_action(const char *action, const char *word, const char *value, FILE *file)
{
        fprintf(file, "%s\n%.*s\n", action, (int)(value - word), word);
}

static void write_candidate(const char *word, const char *description, FILE *file)
{
        fprintf(file, "%s\t%s\n", word, description ?: "");
}

static void write_commands(const struct command *const commands[], FILE *file)
{
        fputs("words\n\n", file);
        for (size_t i = 0; commands[i]; i++)
                write_candidate(commands[i]->name, commands[i]->summary, file);
        write_candidate("--help", "List the commands", file);
        write_candidate("--version", "Show the version", file);
}

static void write_options(const struct command *command, FILE *file)
{
        struct option_list options = command_list_options(command);

        fputs("words\n\n", file);
        vector_foreach(option, &options) {
                _cleanup_free_ char *meaning = help_describe_option(option->spec);

                fputs("--", file);
                write_candidate(option->spec->name, meaning, file);
                if (option->spec->letter)
                        write_candidate((char[]){ '-', option->spec->letter, '\0' }, meaning, file);
        }
        write_candidate("--help", "describe the command", file);
}

/* Names and targets come from files, and must neither break a line nor reach a terminal raw. */
static void write_sessions(FILE *file)
{
        _cleanup_(store_listing_free) struct store_listing listing = { 0 };
        struct error ignored = { 0 };

        int r = store_listing_read(/* is_everyones= */ false, &listing, &ignored);
        log_ignored(r, &ignored, "listing the sessions");

        vector_foreach(row, &listing.rows) {
                _cleanup_free_ char *target = text_printable(row->target ?: "");
                _cleanup_free_ char *name = text_printable(row->name ?: "");

                fprintf(file, "%u\t%s\n", row->id, target ?: "");
                if (row->name && name && text_equal(name, row->name))
                        write_candidate(name, target, file);
        }
}

static const char *action_for(enum value_kind kind)
{
        static const char *const actions[VALUE_KIND_COUNT] = {
                [VALUE_FILE] = "files",       [VALUE_FOLDER] = "folders",
                [VALUE_SESSION] = "sessions", [VALUE_PROCESS_LIST] = "processes",
                [VALUE_UNIT] = "units",       [VALUE_CHOICE_LIST] = "list",
        };

        return actions[kind] ?: "words";
}

/* `value` points into `word`. `choices` may be NULL. */
static void write_values(enum value_kind kind, const struct choice_set *choices, const char *word,
                         const char *value, FILE *file)
{
        const char *comma = strrchr(value, ',');
        struct choice choice;

        if (comma && (kind == VALUE_CHOICE_LIST || kind == VALUE_PROCESS_LIST))
                value = comma + 1;
        write_action(action_for(kind), word, value, file);

        if (kind == VALUE_SESSION)
                write_sessions(file);
        for (size_t i = 0; choices && choice_set_get(choices, i, &choice); i++)
                write_candidate(choice.name, choice.help, file);
}

/* Finds the option in "--name", "--name=VALUE", "-xyz" or "-xyzVALUE" that takes a value, or
 * returns NULL. `*value` is where the value starts, or NULL if it is the next word. */
static const struct option_spec *find_option_with_value(const struct command *command,
                                                        const char *word, const char **value)
{
        struct option_list options = command_list_options(command);

        assert(word[0] == '-');

        if (word[1] == '-') {
                vector_foreach(option, &options) {
                        const char *rest = text_after(word + 2, option->spec->name);
                        if (!rest || (rest[0] && rest[0] != '=') ||
                            option->spec->kind == VALUE_NONE)
                                continue;

                        *value = rest[0] ? rest + 1 : NULL;
                        return option->spec;
                }
                return NULL;
        }

        for (const char *letter = word + 1; *letter; letter++)
                vector_foreach(option, &options)
                        if (option->spec->letter == *letter && option->spec->kind != VALUE_NONE) {
                                *value = letter[1] ? letter + 1 : NULL;
                                return option->spec;
                        }
        return NULL;
}

/* `words[0]` is the command's name. */
static struct position find_position(const struct command *command, const char *const words[],
                                     size_t last)
{
        struct position position = { 0 };

        for (size_t i = 1; i < last && !position.command_line; i++) {
                const char *value = NULL;

                if (position.awaits_value) {
                        position.awaits_value = NULL;
                } else if (position.has_options_ended || words[i][0] != '-') {
                        if (command->operand_kind == VALUE_COMMAND_LINE)
                                position.command_line = i;
                } else if (text_equal(words[i], "--")) {
                        position.has_options_ended = true;
                } else {
                        const struct option_spec *option =
                                find_option_with_value(command, words[i], &value);
                        position.awaits_value = value ? NULL : option;
                }
        }
        return position;
}

static void complete_arguments(const struct command *command, const char *const words[],
                               size_t last, FILE *file)
{
        struct position position = find_position(command, words, last);
        const struct option_spec *option = position.awaits_value;
        const char *word = words[last], *value = word;
        bool is_option =
                !option && !position.has_options_ended && !position.command_line && word[0] == '-';

        if (is_option)
                option = find_option_with_value(command, word, &value);

        if (option && value)
                write_values(option->kind, option->choices, word, value, file);
        else if (is_option || command->operand_kind == VALUE_NONE)
                write_options(command, file);
        else if (command->operand_kind == VALUE_COMMAND_LINE)
                fprintf(file, "command\n%zu\n", position.command_line ?: last);
        else
                write_values(command->operand_kind, /* choices= */ NULL, word, word, file);
}

void completion_write(const struct command *const commands[], const char *const words[],
                      size_t count, FILE *file)
{
        if (count <= 1 || text_equal(words[0], "help")) {
                write_commands(commands, file);
                return;
        }

        const struct command *command = command_find(commands, words[0]);
        if (command)
                complete_arguments(command, words, count - 1, file);
        else
                fputs("words\n\n", file);
}
