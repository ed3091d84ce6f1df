#include "client/cli/command.h"

#include <getopt.h>
#include <inttypes.h>

#include "lib/base/parse.h"
#include "lib/base/text.h"

enum {
        MOST_OPTIONS = 48,
        FIRST_LONG_CODE = 256
};

struct getopt_tables {
        struct option longs[MOST_OPTIONS + 2];
        char letters[2 * MOST_OPTIONS + 8];
};

static void describe_options(const struct command *command, struct getopt_tables *tables)
{
        char *letters = stpcpy(tables->letters, command->takes_command_line ? "+:h" : ":h");
        int count = 0;

        for (size_t group = 0; group < MOST_OPTION_GROUPS; group++)
                for (const struct option_spec *spec = command->options[group];
                     spec && spec->name && count < MOST_OPTIONS; spec++, count++) {
                        tables->longs[count] =
                                (struct option){ spec->name,
                                                 spec->value ? required_argument : no_argument,
                                                 NULL, spec->letter ?: FIRST_LONG_CODE + count };
                        if (spec->letter)
                                *letters++ = spec->letter;
                        if (spec->letter && spec->value)
                                *letters++ = ':';
                }
        tables->longs[count] = (struct option){ "help", no_argument, NULL, 'h' };
}

static int refer_to_help(const struct command *command, struct error *err)
{
        return error_remedy(err, -EUSAGE, "See `hotline %s --help`.", command->name);
}

static int refuse_option(const struct command *command, int code, const char *word,
                         struct error *err)
{
        if (code == ':')
                error_format(err, 0, "%s needs a value", word);
        else if (optopt > 0 && optopt < FIRST_LONG_CODE && !text_after(word, "--"))
                error_format(err, 0, "%s has no option -%c", command->name, optopt);
        else
                error_format(err, 0, "%s has no option %s", command->name, word);
        return refer_to_help(command, err);
}

int arguments_parse(const struct command *command, int argc, char *argv[], struct arguments *out,
                    struct error *err)
{
        struct getopt_tables tables = { 0 };
        describe_options(command, &tables);
        out->command = command;

        for (int code;
             (code = getopt_long(argc, argv, tables.letters, tables.longs, NULL)) != -1;) {
                const struct option *option = tables.longs;
                if (code == 'h')
                        return 1;
                if (code == '?' || code == ':')
                        return refuse_option(command, code, argv[optind - 1], err);

                while (option->val != code)
                        option++;
                if (vector_push(&out->options,
                                (struct given_option){ option->name,
                                                       option->has_arg ? optarg : "" }) < 0)
                        return error_no_memory(err);
        }

        out->operands = argv + optind;
        out->operand_count = argc - optind;
        if (out->operand_count < command->fewest_operands)
                error_format(err, 0, "%s needs %s", command->name, command->operands);
        else if (out->operand_count > command->most_operands)
                error_format(err, 0, "%s does not expect '%s'", command->name,
                             out->operands[command->most_operands]);
        else
                return 0;
        return refer_to_help(command, err);
}

void arguments_free(struct arguments *arguments)
{
        vector_free(&arguments->options);
}

const char *arguments_get(const struct arguments *arguments, const char *name)
{
        for (size_t i = arguments->options.count; i-- > 0;)
                if (text_equal(arguments->options.items[i].name, name))
                        return arguments->options.items[i].value;
        return NULL;
}

int arguments_get_number(const struct arguments *arguments, const char *name, uint64_t lowest,
                         uint64_t highest, uint64_t *out, struct error *err)
{
        const char *text = arguments_get(arguments, name);
        uint64_t value;
        if (!text)
                return 0;
        if (parse_unsigned(text, highest, &value) < 0 || value < lowest)
                return error_set(err, -EUSAGE,
                                 "--%s takes a whole number from %" PRIu64 " to %" PRIu64
                                 ", and not '%s'",
                                 name, lowest, highest, text);

        *out = value;
        return 0;
}

/* Where two groups have an option of one name, it is the earlier one's. */
static bool is_shadowed(const struct command *command, size_t group, const char *name)
{
        while (group-- > 0)
                for (const struct option_spec *spec = command->options[group]; spec->name; spec++)
                        if (text_equal(spec->name, name))
                                return true;
        return false;
}

void command_write_help(const struct command *command, FILE *file)
{
        const int help_column = 26;

        fprintf(file, "Usage: hotline %s%s%s%s\n\n%s.\n", command->name,
                command->options[0] ? " [OPTIONS]" : "", command->operands ? " " : "",
                command->operands ?: "", command->summary);

        for (size_t group = 0; group < MOST_OPTION_GROUPS && command->options[group]; group++) {
                fputc('\n', file);
                for (const struct option_spec *spec = command->options[group]; spec->name; spec++) {
                        if (is_shadowed(command, group, spec->name))
                                continue;

                        int used = spec->letter ? fprintf(file, "  -%c, ", spec->letter)
                                                : fprintf(file, "      ");
                        used += fprintf(file, "--%s %s", spec->name, spec->value ?: "");
                        fprintf(file, "%*s%s\n", MAX(help_column - used, 1), "", spec->help);
                }
        }
        fprintf(file, "\n%s", command->details);
}
