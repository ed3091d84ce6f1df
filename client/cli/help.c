#include "client/cli/help.h"

#include <assert.h>

#include "lib/base/text.h"
#include "lib/base/vector.h"

enum {
        MEANING_COLUMN = 26,
        LINE_WIDTH = 80,
};

char *help_synopsis(const struct command *command)
{
        return text_format("hotline %s%s%s%s", command->name,
                           command->options[0] ? " [OPTIONS]" : "", command->operands ? " " : "",
                           command->operands ?: "");
}

char *help_describe_option(const struct option_spec *option)
{
        if (!option->choices || option->choices->heading)
                return strdup(option->help);

        _cleanup_free_ char *names = choice_set_join(option->choices, /* with_help= */ true);
        if (!names)
                return NULL;

        return text_format("%s%s%s", names, option->help ? "; " : "", option->help ?: "");
}

static void write_choice_table(const struct choice_set *set, FILE *file)
{
        struct choice choice;
        int width = 0;

        for (size_t i = 0; choice_set_get(set, i, &choice); i++)
                width = MAX(width, (int)strlen(choice.name));
        for (size_t i = 0; choice_set_get(set, i, &choice); i++)
                fprintf(file, "  %-*s  %s\n", width, choice.name, choice.help ?: "");
}

static void write_choice_names(const struct choice_set *set, FILE *file)
{
        struct choice choice;
        int column = fprintf(file, " ");

        for (size_t i = 0; choice_set_get(set, i, &choice); i++) {
                if (i > 0)
                        column += fprintf(file, ",");
                if (column + strlen(choice.name) + strlen(" ,") > LINE_WIDTH)
                        column = fprintf(file, "\n ") - 1;
                column += fprintf(file, " %s", choice.name);
        }
        fputc('\n', file);
}

void help_write_choices(const struct choice_set *set, FILE *file)
{
        struct choice first;

        assert(set->heading);
        fprintf(file, "%s:\n", set->heading);
        if (choice_set_get(set, 0, &first) && first.help)
                write_choice_table(set, file);
        else
                write_choice_names(set, file);
        if (set->others)
                fprintf(file, "  and %s\n", set->others);
}

static int write_option(const struct option_spec *option, FILE *file)
{
        _cleanup_free_ char *meaning = help_describe_option(option);
        if (!meaning)
                return -ENOMEM;

        int column =
                option->letter ? fprintf(file, "  -%c, ", option->letter) : fprintf(file, "      ");
        column += fprintf(file, "--%s %s", option->name, option_value_name(option));
        fprintf(file, "%*s%s\n", MAX(MEANING_COLUMN - column, 1), "", meaning);
        return 0;
}

int help_write(const struct command *command, FILE *file)
{
        assert(command->summary && command->details);

        struct option_list options = command_list_options(command);

        _cleanup_free_ char *synopsis = help_synopsis(command);
        if (!synopsis)
                return -ENOMEM;

        fprintf(file, "Usage: %s\n\n%s.\n", synopsis, command->summary);
        vector_foreach(option, &options) {
                if (option->starts_group)
                        fputc('\n', file);

                int r = write_option(option->spec, file);
                if (r < 0)
                        return r;
        }

        vector_foreach(option, &options)
                if (option->spec->choices && option->spec->choices->heading) {
                        fputc('\n', file);
                        help_write_choices(option->spec->choices, file);
                }
        fprintf(file, "\n%s", command->details);
        return 0;
}
