/* A command is its help, its options and a function. */
#pragma once

#include "client/cli/option.h"

enum {
        EXIT_USAGE = 2,
        MOST_OPTION_GROUPS = 5,
        MOST_OPTIONS = 48, /* of one command */
};

struct arguments;

struct command {
        /* Every command has these three. */
        const char *name;
        const char *summary;
        const char *details; /* the end of its help, with examples */

        /* Each group ends with a zeroed option. Where two have one name, the earlier counts. */
        const struct option_spec *options[MOST_OPTION_GROUPS];

        const char *operands; /* as the usage line shows them */
        enum value_kind operand_kind;
        size_t fewest_operands;
        size_t most_operands;

        /* Returns the exit code, or a negative errno. */
        int (*run)(const struct arguments *arguments, struct error *err);
};

/* `commands` ends with NULL. Returns NULL if none has the name. */
const struct command *command_find(const struct command *const commands[], const char *name);

/* A command's options in order, each name once. It has `items` and `count`, for vector_foreach().
 */
struct option_list {
        struct listed_option {
                const struct option_spec *spec;
                bool starts_group;
        } items[MOST_OPTIONS];
        size_t count;
};

struct option_list command_list_options(const struct command *command);

/* By its whole long name. NULL if the command has no such option. */
const struct option_spec *command_find_option(const struct command *command, const char *name);

/* Makes a parser's refusal one of usage. */
static inline int as_usage(int result)
{
        return result < 0 && result != -ENOMEM ? -EUSAGE : result;
}
