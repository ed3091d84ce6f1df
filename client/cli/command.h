/* A command is its help, its options and a function. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vector.h"

/* The failure that ends in exit code 2. */
#define EUSAGE EDOM

enum {
        EXIT_USAGE = 2,
        MOST_OPTION_GROUPS = 5
};

struct option_spec {
        const char *name;
        char letter;       /* or 0 */
        const char *value; /* what to call its value, or NULL if it takes none */
        const char *help;
};

struct given_option {
        const char *name;
        const char *value; /* "" for an option that takes none */
};

struct arguments {
        const struct command *command;
        VECTOR(struct given_option) options;
        char **operands; /* followed by NULL */
        size_t operand_count;
};

struct command {
        const char *name;
        const char *operands; /* as the usage line shows them */
        const char *summary;
        const char *details; /* the end of its help, with examples */
        const struct option_spec *options[MOST_OPTION_GROUPS]; /* each ends with a zeroed one */
        size_t fewest_operands;
        size_t most_operands;
        bool takes_command_line; /* options end at the first operand */

        /* Returns the exit code, or a negative errno. */
        int (*run)(const struct arguments *arguments, struct error *err);
};

/* `argv[0]` is the command's name. Returns 1 if help was asked for. */
int arguments_parse(const struct command *command, int argc, char *argv[], struct arguments *out,
                    struct error *err);
void arguments_free(struct arguments *arguments);

/* The option's last value, or NULL if it was not given. */
const char *arguments_get(const struct arguments *arguments, const char *name);

/* Leaves `*out` alone if the option was not given. */
int arguments_get_number(const struct arguments *arguments, const char *name, uint64_t lowest,
                         uint64_t highest, uint64_t *out, struct error *err);

void command_write_help(const struct command *command, FILE *file);

/* Makes a parser's refusal one of usage. */
static inline int as_usage(int result)
{
        return result < 0 && result != -ENOMEM ? -EUSAGE : result;
}
