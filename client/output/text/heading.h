/* What every view of a session begins with: which session it is, and how far to trust it. */
#pragma once

#include "client/output/text/table.h"
#include "query/profile/profile.h"

/* The session's line, the trust line, the notes, what the filters left, and a blank line. */
void heading_write(const struct profile *profile, const struct terminal *terminal);

struct heading_style {
        const char *label;               /* such as "before: ", or NULL */
        const string_vector *more_notes; /* the view's own, or NULL */
        enum {
                NOTES_BRIEF,
                NOTES_ALL,  /* for `info`, and for a picture, whose reader has no session */
                NOTES_NONE, /* the view writes them */
        } notes;
};

void heading_write_as(const struct profile *profile, struct heading_style style,
                      const struct terminal *terminal);

/* "99.9% whole stacks, 100% named, 0 lost". */
struct trust_text {
        char text[320];
};
struct trust_text heading_trust(const struct trust *trust);

/* "500 MB ±2.10 MB": a cost, with its standard error if it has one. */
struct number_text heading_amount(const struct measure *measure, const struct cost *cost);

/* When a level was taken: " at the end", " at 4.00 s" or " at the peak (1.25 s)". "" for a flow. */
struct number_text heading_moment(const struct session *session, const struct measure *measure,
                                  uint64_t moment_ns);

/* "heap: 500 MB ±2.10 MB at the peak (1.25 s)". */
struct trust_text heading_sum(const struct profile *profile);

/* "no samples", with the cause if the session shows one. */
struct trust_text heading_no_samples(const struct profile *profile);

/* What the stacks are called that the frame filters keep: "the stacks that match". */
const char *heading_shown_stacks(const struct filter *filter);

/* The value of the key `session`. Returns a new reference, or NULL if memory ran out. */
json_t *heading_to_json(const struct profile *profile);

/* What view_write() puts above a table in text: the heading, and a word on a target that idled. */
void view_write_heading(const struct profile *profile, const struct terminal *terminal);

/* A whole view that is one table, under the key `rows` in JSON. */
int view_write(const struct profile *profile, const struct table_data *table,
               enum output_format format, const struct terminal *terminal);
