#include "client/cli/option.h"

#include <assert.h>
#include <strings.h>

#include "lib/base/text.h"

bool choice_set_get(const struct choice_set *set, size_t index, struct choice *out)
{
        assert(!set->items != !set->get);

        *out = set->items ? set->items[index] : set->get(index);
        return out->name != NULL;
}

char *choice_set_join(const struct choice_set *set, bool with_help)
{
        struct choice choice, next;
        char *text = NULL;
        size_t size;

        FILE *file = open_memstream(&text, &size);
        if (!file)
                return NULL;

        for (size_t i = 0; choice_set_get(set, i, &choice); i++) {
                if (i > 0)
                        fputs(choice_set_get(set, i + 1, &next) ? ", " : " or ", file);
                fputs(choice.name, file);
                if (with_help && choice.help)
                        fprintf(file, " (%s)", choice.help);
        }
        fclose(file);
        return text;
}

const char *option_value_name(const struct option_spec *option)
{
        static const char *const usual_names[VALUE_KIND_COUNT] = {
                [VALUE_NONE] = "",
                [VALUE_TEXT] = "NAME",
                [VALUE_NUMBER] = "N",
                [VALUE_PERCENT] = "PCT",
                [VALUE_SIZE] = "SIZE",
                [VALUE_DURATION] = "TIME",
                [VALUE_TIME] = "TIME",
                [VALUE_PATTERN] = "RE",
                [VALUE_FILE] = "FILE",
                [VALUE_FOLDER] = "DIR",
                [VALUE_SESSION] = "SESSION",
                [VALUE_PROCESS_LIST] = "PID|NAME",
                [VALUE_UNIT] = "UNIT",
                [VALUE_CHOICE] = "WHAT",
                [VALUE_CHOICE_LIST] = "LIST",
        };

        assert(usual_names[option->kind]);
        return option->value_name ?: usual_names[option->kind];
}

static int parse_choice(const struct option_spec *option, const char *word, int *out,
                        struct error *err)
{
        const struct choice_set *set = option->choices;
        struct choice choice;

        for (size_t i = 0; choice_set_get(set, i, &choice); i++)
                if (strcasecmp(word, choice.name) == 0) {
                        *out = choice.value;
                        return 0;
                }

        _cleanup_free_ char *names = choice_set_join(set, /* with_help= */ false);
        if (!names)
                return error_no_memory(err);

        error_format(err, 0, "%s '%s'", set->refusal, word);
        return error_remedy(err, -EUSAGE, "Use %s%s.%s%s", names,
                            option->kind == VALUE_CHOICE_LIST ? ", or several with commas" : "",
                            set->hint ? " " : "", set->hint ?: "");
}

int option_parse_choices(const struct option_spec *option, const char *text, int *out,
                         struct error *err)
{
        assert(option->choices && !option->choices->others);

        if (option->kind == VALUE_CHOICE)
                return parse_choice(option, text, out, err);

        _cleanup_free_ char *copy = strdup(text);
        if (!copy)
                return error_no_memory(err);

        *out = 0;
        for (char *rest = copy, *word; (word = strsep(&rest, ", "));) {
                /* An empty word is skipped, unless the list has no other. */
                if (!word[0] && (rest || *out))
                        continue;

                int value;
                int r = parse_choice(option, word, &value, err);
                if (r < 0)
                        return r;

                *out |= value;
        }
        return 0;
}
