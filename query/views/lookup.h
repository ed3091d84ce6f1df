/* Finds the functions or files that a person means, among those that a profile has. */
#pragma once

#include "query/profile/profile.h"

enum lookup_scope {
        LOOKUP_FUNCTIONS,
        LOOKUP_FUNCTIONS_AND_FILES
};

struct lookup {
        /* Hottest first. All have one name or path, of which there may be builds or overloads. */
        u32_vector function_ids;
        u32_vector file_ids;

        /* After a failure: the several that match, or the nearest to what matched none. */
        string_vector candidates;
};

/* Tries an exact name, a name without its namespace or module, a file, and a regular expression.
 * Fails with -ENOTUNIQ or -ENOENT. `out` starts zeroed, and needs lookup_free() in any case. */
int lookup_find(const struct profile *profile, const char *query, enum lookup_scope scope,
                struct lookup *out, struct error *err);
void lookup_free(struct lookup *lookup);

/* Whether the profile's choice of frames hides some of what the query may mean. `lookup` is what it
 * found, which may be nothing. */
bool lookup_may_be_folded(const struct profile *profile, const char *query,
                          const struct lookup *lookup);
