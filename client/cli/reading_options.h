/* The options that the commands which read a session share: -s, the filters, and --format. */
#pragma once

#include "client/cli/arguments.h"
#include "client/output/text/table.h"
#include "query/profile/profile.h"
#include "query/session/merge/merge.h"

extern const struct option_spec session_options[];   /* one -s */
extern const struct option_spec selection_options[]; /* any number, with --since and --until */
extern const struct option_spec filter_options[];
extern const struct option_spec format_options[];
extern const struct option_spec line_format_options[]; /* the same, with quickfix */
extern const struct choice_set output_formats;         /* of --format */

/* --since and --until. Leaves `*out` alone if neither was given. */
int arguments_get_range(const struct arguments *arguments, struct time_range *out,
                        struct error *err);

int arguments_get_filter(const struct arguments *arguments, struct filter *filter,
                         struct error *err);

/* Refuses a --cpu or a --by that the measure's samples cannot be split by. arguments_get_filter()
 * does this, so it is needed only after a change of the measure. */
int check_measure_splits(const struct arguments *arguments, const struct filter *filter,
                         struct error *err);

enum output_format arguments_get_format(const struct arguments *arguments);

/* --limit, where 0 means every row. Without it, only text and quickfix are limited. */
int arguments_get_limit(const struct arguments *arguments, enum output_format format,
                        uint64_t text_default, uint64_t *out, struct error *err);
