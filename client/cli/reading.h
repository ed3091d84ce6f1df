/* What the commands that read a session have in common: -s, the filters, and --format. */
#pragma once

#include "client/cli/arguments.h"
#include "client/output/text/table.h"
#include "query/session/merge/merge.h"
#include "query/views/lookup.h"

extern const struct option_spec session_options[];   /* one -s */
extern const struct option_spec selection_options[]; /* any number, with --since and --until */
extern const struct option_spec filter_options[];
extern const struct option_spec format_options[];
extern const struct option_spec line_format_options[]; /* the same, with quickfix */
extern const struct choice_set output_formats;         /* of --format */

struct reading {
        struct selection selection; /* the caller may set its needs and its range beforehand */
        bool ignores_measure;       /* it may set this too, to have the session's default one */

        /* Or this, to change what was asked for once the session is open. */
        int (*choose_measure)(const struct session *session, struct measure_request *request,
                              struct error *err);

        struct filter filter;
        struct session *session;
        struct profile *profile;
};

/* `reference` is as for session_find(), but NULL stands for every -s if there is any. `reading`
 * needs reading_free(). */
int reading_open(struct reading *reading, const struct arguments *arguments, const char *reference,
                 struct error *err);
void reading_free(struct reading *reading);

/* Opens a selection for a view with this filter, which may be given a range of time. */
int selection_open(struct selection *selection, struct filter *filter, struct session **out,
                   struct error *err);

/* --since and --until. Leaves `*out` alone if neither was given. */
int arguments_get_range(const struct arguments *arguments, struct time_range *out,
                        struct error *err);

/* `reference` is as for reading_open(). With a range, the default is the newest series. */
int arguments_get_places(const struct arguments *arguments, const char *reference,
                         struct selection *selection, struct error *err);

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

/* Refuses an output file that is the session being read. */
int check_output_spares_session(const char *path, const struct session *session, struct error *err);

/* Standard output, paged if it is text for a terminal. */
struct terminal terminal_open_for(enum output_format format);

/* As lookup_find(), but a failure that has candidates is printed with them, and gives EXIT_FAILURE.
 * So the command returns any result other than 0. The profile is replaced if that is needed to show
 * what was found, and gets the notes of the lookup. */
int reading_look_up(struct reading *reading, const char *query, enum lookup_flags flags,
                    struct lookup *out, struct error *err);
