/* Each test walks the client's real tables, so it covers whatever is added to them. */

#include <ctype.h>

#include "client/cli/completion.h"
#include "client/cli/help.h"
#include "client/cli/manual.h"
#include "client/commands/commands.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

static char *text_of(int (*write)(const struct command *, FILE *), const struct command *command)
{
        char *text = NULL;
        size_t size;
        FILE *file = open_memstream(&text, &size);

        assert_int_equal(write(command, file), 0);
        fclose(file);
        return text;
}

/* What is offered for the last word of a line. */
static char *complete(const char *line)
{
        _cleanup_free_ char *copy = strdup(line);
        const char *words[16];
        char *text = NULL;
        size_t count = 0, size;

        for (char *rest = copy; rest;)
                words[count++] = strsep(&rest, " ");

        FILE *file = open_memstream(&text, &size);
        completion_write(all_commands, words, count, file);
        fclose(file);
        return text;
}

static bool is_word_character(char c)
{
        return isalnum((unsigned char)c) || c == '-';
}

/* Whether the word is in the text from `start` up to `end`. */
static bool part_has_word(const char *text, const char *start, const char *end, const char *word)
{
        const char *part = strstr(text, start);
        if (!part)
                return false;

        part += strlen(start);
        const char *limit = strstr(part, end);
        for (const char *at = part; (at = strstr(at, word)) && at < limit; at++)
                if (!is_word_character(at[-1]) && !is_word_character(at[strlen(word)]))
                        return true;
        return false;
}

typedef void choice_check(const struct command *command, const struct option_spec *option,
                          const struct choice *choice);

static void check_every_choice(choice_check *check)
{
        size_t checked = 0;

        for (size_t i = 0; all_commands[i]; i++) {
                struct option_list options = command_list_options(all_commands[i]);
                struct choice choice;

                vector_foreach(option, &options) {
                        const struct choice_set *set = option->spec->choices;

                        for (size_t j = 0; set && choice_set_get(set, j, &choice); j++, checked++)
                                check(all_commands[i], option->spec, &choice);
                }
        }
        assert_true(checked > 0);
}

/* The choice must be in the option's own entry, or in the section under its heading. */
static void expect_described(const char *text, const char *entry, const char *entry_end,
                             const struct option_spec *option, const struct choice *choice)
{
        _cleanup_free_ char *heading = text_format("\n%s:\n", option->choices->heading ?: "");

        if (option->choices->heading ? !part_has_word(text, heading, "\n\n", choice->name)
                                     : !part_has_word(text, entry, entry_end, choice->name))
                fail_msg("--%s %s is not in:\n%s", option->name, choice->name, text);
}

static void check_help(const struct command *command, const struct option_spec *option,
                       const struct choice *choice)
{
        _cleanup_free_ char *help = text_of(help_write, command);
        _cleanup_free_ char *entry = text_format(" --%s ", option->name);

        expect_described(help, entry, "\n", option, choice);
}

static void check_manual(const struct command *command, const struct option_spec *option,
                         const struct choice *choice)
{
        _cleanup_free_ char *manual = text_of(manual_write, command);
        _cleanup_free_ char *entry = text_format("--%s* ", option->name);

        expect_described(manual, entry, "\n\n", option, choice);
}

static void check_completion(const struct command *command, const struct option_spec *option,
                             const struct choice *choice)
{
        _cleanup_free_ char *line = text_format("%s --%s ", command->name, option->name);
        _cleanup_free_ char *offered = complete(line);
        _cleanup_free_ char *candidate = text_format("\n%s\t", choice->name);

        if (!strstr(offered, candidate))
                fail_msg("%s is not offered for `%s`", choice->name, line);
}

/* Returns the value that the text stands for, or a failure in `*result`. */
static int parse_value(const struct command *command, const char *name, const char *text,
                       int *result, struct error *err)
{
        _cleanup_(arguments_free) struct arguments arguments = { 0 };
        _cleanup_free_ char *word = text_format("--%s=%s", name, text);
        char *argv[] = { "command", word, "operand", "operand", NULL };

        assert_true(command->fewest_operands <= 2);
        *result =
                arguments_parse(command, 2 + (int)command->fewest_operands, argv, &arguments, err);
        return *result < 0 ? 0 : arguments_get_choice(&arguments, name, /* fallback= */ INT_MIN);
}

static void check_parser(const struct command *command, const struct option_spec *option,
                         const struct choice *choice)
{
        struct error err = { 0 };
        int r;
        if (option->choices->others)
                return;

        assert_int_equal(parse_value(command, option->name, choice->name, &r, &err), choice->value);
        assert_int_equal(r, 0);

        parse_value(command, option->name, "no-such-choice", &r, &err);
        assert_int_equal(r, -EUSAGE);
        assert_non_null(strstr(err.message, " 'no-such-choice'"));
        assert_true(part_has_word(err.remedy, "Use", ".", choice->name));
}

TEST(every_choice_is_in_the_help)
{
        check_every_choice(check_help);
}

TEST(every_choice_is_in_the_manual)
{
        check_every_choice(check_manual);
}

TEST(every_choice_is_completed)
{
        check_every_choice(check_completion);
}

TEST(every_choice_is_accepted_and_is_named_when_another_word_is_refused)
{
        check_every_choice(check_parser);
}

TEST(every_option_is_well_formed_and_is_completed)
{
        for (size_t i = 0; all_commands[i]; i++) {
                const struct command *command = all_commands[i];
                struct option_list options = command_list_options(command);
                _cleanup_free_ char *line = text_format("%s -", command->name);
                _cleanup_free_ char *offered = complete(line);

                assert_int_equal(command->operand_kind == VALUE_NONE, command->most_operands == 0);
                vector_foreach(option, &options) {
                        const struct option_spec *spec = option->spec;
                        _cleanup_free_ char *candidate = text_format("\n--%s\t", spec->name);

                        assert_non_null(strstr(offered, candidate));
                        assert_int_equal(spec->choices != NULL,
                                         spec->kind == VALUE_CHOICE ||
                                                 spec->kind == VALUE_CHOICE_LIST);
                        for (const struct listed_option *other = options.items; other < option;
                             other++)
                                assert_true(!spec->letter || spec->letter != other->spec->letter);
                }
        }
}

TEST(a_list_of_choices_takes_any_case_and_skips_empty_words)
{
        struct error err = { 0 };
        int r;

        int line = parse_value(&report_command, "by", "line", &r, &err);
        int cpu = parse_value(&report_command, "by", "cpu", &r, &err);
        assert_int_equal(parse_value(&report_command, "by", ",Line, CPU,", &r, &err), line | cpu);
        assert_int_equal(r, 0);

        parse_value(&report_command, "by", ",", &r, &err);
        assert_int_equal(r, -EUSAGE);
}

TEST(completion_knows_what_the_last_word_is)
{
        static const char *const cases[][2] = {
                { "", "words\n\nrecord\t" },
                { "help re", "words\n\nrecord\t" },
                { "report --by=process,mo", "list\n--by=process,\nfunction\t" },
                { "report --cum ", "words\n\n--by\t" },
                { "report --format json --format ", "words\n\ntext\t" },
                { "record -ao", "words\n\n--pid\t" },
                { "record -ao ", "files\n\n" },
                { "record -aoru", "files\n-ao\n" },
                { "record -p 1,ng", "processes\n1,\n" },
                { "record --unit ", "units\n\n" },
                { "record --name -o ", "command\n3\n" },
                { "record -d 1 -- -", "command\n4\n" },
                { "record -d1 make -o ", "command\n2\n" },
                { "import a.gcda ", "files\n\n" },
                { "symbolize --debug-dir ", "folders\n\n" },
        };

        for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
                _cleanup_free_ char *offered = complete(cases[i][0]);
                if (!text_after(offered, cases[i][1]))
                        fail_msg("`%s` gives:\n%s", cases[i][0], offered);
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(every_choice_is_in_the_help),
                cmocka_unit_test(every_choice_is_in_the_manual),
                cmocka_unit_test(every_choice_is_completed),
                cmocka_unit_test(
                        every_choice_is_accepted_and_is_named_when_another_word_is_refused),
                cmocka_unit_test(every_option_is_well_formed_and_is_completed),
                cmocka_unit_test(a_list_of_choices_takes_any_case_and_skips_empty_words),
                cmocka_unit_test(completion_knows_what_the_last_word_is),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
