#include "client/cli/command.h"

#include <assert.h>

#include "lib/base/text.h"

const struct command *command_find(const struct command *const commands[], const char *name)
{
        for (size_t i = 0; commands[i]; i++)
                if (text_equal(commands[i]->name, name))
                        return commands[i];
        return NULL;
}

const struct option_spec *command_find_option(const struct command *command, const char *name)
{
        for (size_t group = 0; group < MOST_OPTION_GROUPS && command->options[group]; group++)
                for (const struct option_spec *spec = command->options[group]; spec->name; spec++)
                        if (text_equal(spec->name, name))
                                return spec;
        return NULL;
}

struct option_list command_list_options(const struct command *command)
{
        struct option_list list = { 0 };

        for (size_t group = 0; group < MOST_OPTION_GROUPS && command->options[group]; group++) {
                size_t first = list.count;

                for (const struct option_spec *spec = command->options[group]; spec->name; spec++) {
                        if (command_find_option(command, spec->name) != spec)
                                continue;

                        assert(list.count < MOST_OPTIONS);
                        list.items[list.count] = (struct listed_option){
                                .spec = spec,
                                .starts_group = list.count == first,
                        };
                        list.count++;
                }
        }
        return list;
}
