#include "client/cli/manual.h"

#include <assert.h>

#include "client/cli/help.h"
#include "lib/base/text.h"
#include "lib/base/vector.h"

/* Keeps scdoc from reading any of the text as markup. */
static void write_escaped(const char *text, FILE *file)
{
        bool starts_line = true;

        for (; *text; text++) {
                if (strchr("\\*_", *text) || (starts_line && strchr("-.#|[]:;`", *text)))
                        fputc('\\', file);
                fputc(*text, file);
                starts_line = *text == '\n';
        }
}

/* A paragraph with indented lines is a table or examples, and keeps its layout. Others are filled.
 */
static void write_paragraph(const char *text, FILE *file)
{
        if (text[0] != ' ' && !strstr(text, "\n ")) {
                write_escaped(text, file);
                fputc('\n', file);
                return;
        }

        fputs("```\n", file);
        for (; *text; text++) {
                if (*text == '\\')
                        fputc('\\', file);
                fputc(*text, file);
        }
        fputs("```\n\n", file);
}

/* Every line of the text ends in a newline, and a blank one ends a paragraph. */
static int write_paragraphs(const char *text, FILE *file)
{
        while (*text) {
                const char *gap = strstr(text, "\n\n");

                _cleanup_free_ char *paragraph = gap ? strndup(text, gap + 1 - text) : strdup(text);
                if (!paragraph)
                        return -ENOMEM;

                write_paragraph(paragraph, file);
                text = gap ? gap + 2 : "";
        }
        return 0;
}

static int write_option(const struct option_spec *option, FILE *file)
{
        _cleanup_free_ char *meaning = help_describe_option(option);
        if (!meaning)
                return -ENOMEM;

        fputc('*', file);
        if (option->letter)
                fprintf(file, "-%c, ", option->letter);
        fprintf(file, "--%s*", option->name);
        if (option->kind != VALUE_NONE) {
                fputs(" _", file);
                write_escaped(option_value_name(option), file);
                fputc('_', file);
        }

        fputs("\n\t", file);
        write_escaped(meaning, file);
        fputs("\n\n", file);
        return 0;
}

static int write_choices(const struct choice_set *set, FILE *file)
{
        _cleanup_free_ char *text = NULL;
        size_t size;

        FILE *section = open_memstream(&text, &size);
        if (!section)
                return -ENOMEM;

        help_write_choices(set, section);
        if (fclose(section) != 0)
                return -ENOMEM;

        write_paragraph(text, file);
        return 0;
}

int manual_write(const struct command *command, FILE *file)
{
        assert(command->summary && command->details);

        struct option_list options = command_list_options(command);

        _cleanup_free_ char *synopsis = help_synopsis(command);
        if (!synopsis)
                return -ENOMEM;

        fputs("## ", file);
        write_escaped(synopsis, file);
        fputs("\n\n", file);
        write_escaped(command->summary, file);
        fputs(".\n\n", file);

        vector_foreach(option, &options) {
                int r = write_option(option->spec, file);
                if (r < 0)
                        return r;
        }
        vector_foreach(option, &options) {
                if (!option->spec->choices || !option->spec->choices->heading)
                        continue;

                int r = write_choices(option->spec->choices, file);
                if (r < 0)
                        return r;
        }
        return write_paragraphs(command->details, file);
}
