/* Which frames the patterns of --focus, --hide and their kin match, and by what. */
#pragma once

#include "query/profile/filter.h"

/* Fills an empty vector with a byte for each of the session's locations, which has a bit for each
 * frame filter. Returns 0 or -ENOMEM. */
int frame_matches_find(const struct session *session, const struct filter *filter,
                       byte_vector *out);

struct matched_names {
        size_t count;
        const char *first; /* or NULL */
};

/* What one pattern matches among the frames of a session's stacks. A file or a module is listed
 * only if it brings in a function whose own name does not match. */
struct pattern_reach {
        struct matched_names functions, files, modules;
};

/* Returns 0 or -ENOMEM. */
int frame_matches_describe(const struct session *session, const struct filter *filter,
                           enum frame_filter which, struct pattern_reach *out);
