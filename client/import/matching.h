/* Finds a session's own functions and files among imported ones, by name and source position. The
 * two builds may have been made in different folders. */
#pragma once

#include "client/import/imported.h"
#include "query/session/source.h"

struct matching {
        u32_vector file_ids;     /* by imported file, from 1; 0 where the session lacks it */
        u32_vector function_ids; /* by imported function */
        uint32_t home_id;        /* the binary for unmatched functions, or 0 if there is none */
        size_t matched;
        uint32_t unproven_id; /* a function that was matched by nothing but its name, or 0 */
};

/* Refuses counts that are of another program, or of other source. `out` starts zeroed, and needs
 * matching_free() in any case. */
int matching_find(const struct session *session, const struct source *source,
                  const struct imported *imported, struct matching *out, struct error *err);
void matching_free(struct matching *matching);
