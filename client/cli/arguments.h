/* A command line, parsed by its command's table of options. */
#pragma once

#include "client/cli/command.h"
#include "lib/base/arena.h"
#include "lib/base/vector.h"

struct given_option {
        const struct option_spec *spec;
        const char *value; /* "" for a flag */
        int choice;        /* what `value` stands for, if the option has choices */
};

struct arguments {
        const struct command *command;
        VECTOR(struct given_option) options;
        char **operands; /* followed by NULL */
        size_t operand_count;
        bool wants_help; /* then the rest of the line has not been read */
        struct arena strings;
};

/* `argv[0]` is the command's name. Refuses unknown options, words that are not among an option's
 * choices, and a wrong number of operands. `out` starts zeroed, and needs arguments_free(). */
int arguments_parse(const struct command *command, int argc, char *argv[], struct arguments *out,
                    struct error *err);
void arguments_free(struct arguments *arguments);

/* The option's last value, or NULL if it was not given. */
const char *arguments_get(const struct arguments *arguments, const char *name);

/* The value of the choice, or the union of a list of them. `fallback` if it was not given. */
int arguments_get_choice(const struct arguments *arguments, const char *name, int fallback);

/* Each of these is for options of its own kind. It leaves `*out` alone if the option was not given,
 * and returns -EUSAGE for a value that it cannot take. */
int arguments_get_number(const struct arguments *arguments, const char *name, uint64_t lowest,
                         uint64_t highest, uint64_t *out, struct error *err);
int arguments_get_percent(const struct arguments *arguments, const char *name, double *out,
                          struct error *err);
int arguments_get_duration(const struct arguments *arguments, const char *name, uint64_t *out_ns,
                           struct error *err);
