/* Finds the functions or files that a person means, among those that a profile has. */
#pragma once

#include "query/profile/profile.h"

enum lookup_flags {
        LOOKUP_FILES = 1 << 0,   /* the query may be a source file */
        LOOKUP_SEVERAL = 1 << 1, /* it may match several names */
        LOOKUP_BODIES = 1 << 2,  /* a function brings the bodies that were outlined from it */
};

struct lookup {
        /* Hottest first. Without LOOKUP_SEVERAL all go by one name or path, of which there may be
         * builds, overloads, versions or outlined bodies. */
        u32_vector function_ids;
        u32_vector file_ids;
        bool is_by_pattern; /* the query had to be read as a regular expression */

        /* The names that match. After -ENOENT, the nearest to what matched none. */
        string_vector candidates;

        /* Where what was found has another name than what was asked for, these say why. */
        string_vector notes;
        struct arena arena;
};

/* Tries an exact name or alias, a name as a view prints it, a name without its namespace or module,
 * a file, and a regular expression. Fails with -ENOTUNIQ, -ENOENT, or -EINVAL for a bad expression.
 * `out` starts zeroed, and needs lookup_free() in any case. */
int lookup_find(const struct profile *profile, const char *query, enum lookup_flags flags,
                struct lookup *out, struct error *err);
void lookup_free(struct lookup *lookup);

/* Whether the profile's choice of frames hides some of what the query means, in a session that has
 * scripts. `lookup` is what it found. */
bool lookup_may_be_folded(const struct profile *profile, const char *query,
                          const struct lookup *lookup);
