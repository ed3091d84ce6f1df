/* The user's lines that lead to a profile's cost, where most of that is in other code. */
#pragma once

#include "query/profile/own_code.h"
#include "query/views/report.h"

/* A summary begins with them if more than the first share is outside the user's code, and at least
 * the second is called from it. */
enum {
        OWN_LINES_ELSEWHERE_PCT = 50,
        OWN_LINES_CALLED_PCT = 10,
};

struct own_lines {
        struct own_code code;
        double elsewhere_pct;
        enum dimension by; /* BY_FUNCTION if the costliest has no line */

        /* The costliest first, with what each calls as its self cost, as under --mine. Empty unless
         * a summary is to begin with them. */
        tally_vector rows;
};

/* `out` starts zeroed, and needs own_lines_free() in any case. Returns 0 or -ENOMEM. */
int own_lines_build(const struct profile *profile, struct own_lines *out);
void own_lines_free(struct own_lines *lines);
