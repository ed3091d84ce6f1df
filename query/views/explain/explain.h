/* Why a program is slow, in words. A finding rests on what the session holds: it names no cause
 * that was not seen, and its time is what was measured, which is the most that a change could save.
 */
#pragma once

#include "query/views/threads/threads.h"

struct explained {
        const char *kind; /* as in JSON */
        double seconds;
        double percent;    /* of `whole`; NAN for a finding of `threads`, whose text has its own */
        const char *whole; /* "CPU time" or "wall time" */
        const char *text;
        const char *evidence; /* NULL where the text has it */
        const char *advice;   /* what people usually do about it */
        const char *command;  /* the words after `hotline` that show more, quoted for a shell */
        struct code_place place;
};

struct explanation {
        VECTOR(struct explained) findings; /* costliest first */

        /* Whoever says that nothing stands out must also say these two. */
        const char *looked_at;  /* NULL if there was too little for any finding */
        string_vector not_seen; /* each a phrase */
        struct arena arena;
};

/* The profile is of CPU time. Its filter chooses the samples, but hides no frame from the rules.
 * `out` starts zeroed, and needs explanation_free() in any case. */
int explanation_find(const struct profile *profile, struct explanation *out, struct error *err);

/* The same for a caller that has analysed the threads. `threads` is NULL if they were not recorded.
 * Returns 0 or -ENOMEM. */
int explanation_build(const struct profile *profile, const struct threads *threads,
                      struct explanation *out);

/* Returns 1 if explanation_find() takes no longer than a person notices, beyond what a report
 * takes, and 0 if there are too many waits for that. */
int explanation_is_quick(const struct session *session, struct error *err);

void explanation_free(struct explanation *explanation);

/* Whether the profile's samples stand for CPU time. */
static inline bool profile_can_be_explained(const struct profile *profile)
{
        return profile_is_of_perf_event(profile) && !isnan(profile->measure.seconds_per_weight);
}
