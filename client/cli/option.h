/* Options as data. The parser, the help, the manual page and completion all read these tables. */
#pragma once

#include "lib/base/error.h"

/* The failure that ends in exit code 2. */
#define EUSAGE EDOM

/* What an option's value, or a command's operand, is. */
enum value_kind {
        VALUE_NONE, /* the option is a flag, or the command has no operands */
        VALUE_TEXT,
        VALUE_NUMBER,
        VALUE_PERCENT,
        VALUE_SIZE,
        VALUE_DURATION,
        VALUE_TIME, /* a time of day, or how long ago */
        VALUE_PATTERN,
        VALUE_FILE,
        VALUE_FOLDER,
        VALUE_SESSION,
        VALUE_PROCESS_LIST, /* running processes, with commas */
        VALUE_UNIT,         /* a running systemd unit */
        VALUE_CHOICE,
        VALUE_CHOICE_LIST,  /* with commas */
        VALUE_COMMAND_LINE, /* only for operands: options end at the first of them */
        VALUE_KIND_COUNT
};

/* One of the words that an option takes. Case does not matter. */
struct choice {
        const char *name;
        int value;        /* in a list, the values are bits */
        const char *help; /* or NULL */
};

struct choice_set {
        /* Either an array that ends with a zeroed choice, or, where another module has the names, a
         * function that is asked for 0, 1 and so on until it returns a zeroed choice. */
        const struct choice *items;
        struct choice (*get)(size_t index);

        const char *heading; /* of its own section in the help; NULL to go on the option's line */
        const char *refusal; /* begins the message for any other word, as in "unknown format" */
        const char *hint;    /* a sentence to end that message with, or NULL */

        /* Describes further words that are valid and cannot be listed, or is NULL. The words of
         * such a set are checked by the module that has the names. */
        const char *others;
};

struct option_spec {
        const char *name;
        char letter; /* or 0 */
        enum value_kind kind;
        const char *value_name;           /* in the help; NULL for the kind's usual name */
        const struct choice_set *choices; /* for VALUE_CHOICE and VALUE_CHOICE_LIST */
        const char *help;                 /* may be NULL where the choices say it all */
};

/* Returns false, with `*out` zeroed, at the end. `index` must not be beyond the end. */
bool choice_set_get(const struct choice_set *set, size_t index, struct choice *out);

/* Returns "a, b or c", or with help "a, b (its help) or c", to free. NULL if memory ran out. */
char *choice_set_join(const struct choice_set *set, bool with_help);

/* What the help calls the option's value: "" for a flag. */
const char *option_value_name(const struct option_spec *option);

/* Gives the value of the choice that `text` names, or for a list the union of them. Returns -EUSAGE
 * for any other text, with the choices in the remedy. */
int option_parse_choices(const struct option_spec *option, const char *text, int *out,
                         struct error *err);
