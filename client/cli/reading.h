/* Opens the sessions that a command is to read, and builds the profile that its options ask for. */
#pragma once

#include "client/cli/reading_options.h"
#include "query/session/merge/merge.h"
#include "query/views/lookup.h"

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

/* `reference` is as for reading_open(). With a range, the default is the newest series. */
int arguments_get_places(const struct arguments *arguments, const char *reference,
                         struct selection *selection, struct error *err);

/* Refuses an output file that is the session being read. */
int check_output_spares_session(const char *path, const struct session *session, struct error *err);

/* Standard output, paged if it is text for a terminal. */
struct terminal terminal_open_for(enum output_format format);

/* As lookup_find(), but a failure that has candidates is printed with them, and gives EXIT_FAILURE.
 * So the command returns any result other than 0. The profile is replaced if that is needed to show
 * what was found, and gets the notes of the lookup. */
int reading_look_up(struct reading *reading, const char *query, enum lookup_flags flags,
                    struct lookup *out, struct error *err);
