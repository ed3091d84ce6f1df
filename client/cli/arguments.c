#include "client/cli/arguments.h"

#include <assert.h>
#include <getopt.h>
#include <inttypes.h>

#include "lib/base/parse.h"
#include "lib/base/text.h"

enum {
        /* For an option without a letter, getopt_long() returns its index plus this. */
        FIRST_LONG_CODE = 256
};

struct getopt_tables {
        struct option longs[MOST_OPTIONS + 2];
        char letters[2 * MOST_OPTIONS + 8];
};

static void fill_getopt_tables(const struct command *command, struct getopt_tables *tables)
{
        struct option_list options = command_list_options(command);
        char *letters =
                stpcpy(tables->letters, command->operand_kind == VALUE_COMMAND_LINE ? "+:h" : ":h");

        for (size_t i = 0; i < options.count; i++) {
                const struct option_spec *spec = options.items[i].spec;

                tables->longs[i] = (struct option){
                        .name = spec->name,
                        .has_arg = spec->kind == VALUE_NONE ? no_argument : required_argument,
                        .val = spec->letter ?: FIRST_LONG_CODE + (int)i,
                };
                if (spec->letter)
                        *letters++ = spec->letter;
                if (spec->letter && spec->kind != VALUE_NONE)
                        *letters++ = ':';
        }
        tables->longs[options.count] = (struct option){ .name = "help", .val = 'h' };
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

static bool is_number(const char *word)
{
        return word[0] && !word[strspn(word, "0123456789")];
}

/* The shell makes a word of each PID in `-p $(pidof NAME)`, and none if there is no such process.
 * Takes the PIDs that follow into the option's value. */
static int read_process_list(struct arguments *arguments, int argc, char *argv[],
                             struct given_option *given, struct error *err)
{
        _cleanup_vector_ VECTOR(char) list = { 0 };

        if (given->value[0] == '-') {
                error_format(err, 0, "--%s needs a PID or the name of a process before %s",
                             given->spec->name, given->value);
                return error_remedy(err, -EUSAGE,
                                    "If `pidof` or `pgrep` was to give one, it found none.");
        }
        if (!is_number(given->value))
                return 0;

        if (vector_append(&list, given->value, strlen(given->value)) < 0)
                return error_no_memory(err);
        for (; optind < argc && is_number(argv[optind]); optind++)
                if (vector_push(&list, ',') < 0 ||
                    vector_append(&list, argv[optind], strlen(argv[optind])) < 0)
                        return error_no_memory(err);

        given->value = arena_copy(&arguments->strings, list.items, list.count);
        return given->value ? 0 : error_no_memory(err);
}

static int read_options(struct arguments *arguments, int argc, char *argv[], struct error *err)
{
        const struct command *command = arguments->command;
        struct getopt_tables tables = { 0 };

        fill_getopt_tables(command, &tables);
        optind = 0; /* makes glibc forget an earlier command line */
        for (;;) {
                int code = getopt_long(argc, argv, tables.letters, tables.longs,
                                       /* longindex= */ NULL);
                arguments->wants_help = code == 'h';
                if (code == -1 || arguments->wants_help)
                        return 0;
                if (code == '?' || code == ':')
                        return refuse_option(command, code, argv[optind - 1], err);

                const struct option *option = tables.longs;
                while (option->val != code)
                        option++;

                struct given_option given = {
                        .spec = command_find_option(command, option->name),
                        .value = option->has_arg ? optarg : "",
                };
                if (given.spec->kind == VALUE_PROCESS_LIST) {
                        int r = read_process_list(arguments, argc, argv, &given, err);
                        if (r < 0)
                                return r;
                }
                if (vector_push(&arguments->options, given) < 0)
                        return error_no_memory(err);
        }
}

static const struct given_option *find_last(const struct arguments *arguments, const char *name)
{
        for (size_t i = arguments->options.count; i-- > 0;)
                if (text_equal(arguments->options.items[i].spec->name, name))
                        return &arguments->options.items[i];
        return NULL;
}

/* A value that a later one overrides is not looked at. */
static int resolve_choices(struct arguments *arguments, struct error *err)
{
        vector_foreach(given, &arguments->options) {
                const struct option_spec *spec = given->spec;
                if (!spec->choices || spec->choices->others ||
                    given != find_last(arguments, spec->name))
                        continue;

                int r = option_parse_choices(spec, given->value, &given->choice, err);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int check_operand_count(const struct arguments *arguments, struct error *err)
{
        const struct command *command = arguments->command;

        if (arguments->operand_count < command->fewest_operands) {
                error_format(err, 0, "%s needs %s", command->name, command->operands);
                return refer_to_help(command, err);
        }
        if (arguments->operand_count > command->most_operands) {
                error_format(err, 0, "%s does not expect '%s'", command->name,
                             arguments->operands[command->most_operands]);
                return refer_to_help(command, err);
        }
        return 0;
}

int arguments_parse(const struct command *command, int argc, char *argv[], struct arguments *out,
                    struct error *err)
{
        assert(out->options.count == 0);
        out->command = command;

        int r = read_options(out, argc, argv, err);
        if (r < 0 || out->wants_help)
                return r;

        out->operands = argv + optind;
        out->operand_count = argc - optind;
        r = check_operand_count(out, err);
        if (r < 0)
                return r;

        return resolve_choices(out, err);
}

void arguments_free(struct arguments *arguments)
{
        vector_free(&arguments->options);
        arena_free(&arguments->strings);
}

const char *arguments_get(const struct arguments *arguments, const char *name)
{
        const struct given_option *given = find_last(arguments, name);
        return given ? given->value : NULL;
}

int arguments_get_choice(const struct arguments *arguments, const char *name, int fallback)
{
        const struct given_option *given = find_last(arguments, name);
        if (!given)
                return fallback;

        assert(given->spec->choices && !given->spec->choices->others);
        return given->choice;
}

static const char *get_of_kind(const struct arguments *arguments, const char *name,
                               enum value_kind kind)
{
        const struct given_option *given = find_last(arguments, name);
        if (!given)
                return NULL;

        assert(given->spec->kind == kind);
        return given->value;
}

int arguments_get_number(const struct arguments *arguments, const char *name, uint64_t lowest,
                         uint64_t highest, uint64_t *out, struct error *err)
{
        const char *text = get_of_kind(arguments, name, VALUE_NUMBER);
        if (!text)
                return 0;

        uint64_t value;
        if (parse_unsigned(text, highest, &value) < 0 || value < lowest)
                return error_set(err, -EUSAGE,
                                 "--%s takes a whole number from %" PRIu64 " to %" PRIu64
                                 ", and not '%s'",
                                 name, lowest, highest, text);

        *out = value;
        return 0;
}

int arguments_get_percent(const struct arguments *arguments, const char *name, double *out,
                          struct error *err)
{
        const char *text = get_of_kind(arguments, name, VALUE_PERCENT);
        if (!text)
                return 0;

        char *end;
        double value = strtod(text, &end);
        bool is_decimal = end != text && end == text + strspn(text, "0123456789.");
        if (!is_decimal || (end[0] && !text_equal(end, "%")))
                return error_set(err, -EUSAGE,
                                 "--%s takes a percentage such as 5 or 0.5, and not '%s'", name,
                                 text);

        *out = value;
        return 0;
}

int arguments_get_duration(const struct arguments *arguments, const char *name, uint64_t *out_ns,
                           struct error *err)
{
        const char *text = get_of_kind(arguments, name, VALUE_DURATION);
        return text ? as_usage(parse_duration(text, out_ns, err)) : 0;
}
