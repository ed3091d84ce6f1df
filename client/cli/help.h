/* What `hotline COMMAND --help` prints. The manual page is made of the same parts. */
#pragma once

#include "client/cli/command.h"

int help_write(const struct command *command, FILE *file);

/* "hotline NAME [OPTIONS] OPERANDS". Both return a string to free, or NULL if memory ran out. */
char *help_synopsis(const struct command *command);

/* One line on what the option means, with its choices unless they have a heading. */
char *help_describe_option(const struct option_spec *option);

/* The section of a set that has a heading, without a blank line around it. */
void help_write_choices(const struct choice_set *set, FILE *file);
