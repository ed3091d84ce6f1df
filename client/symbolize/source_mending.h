/* Gives a finished session the source text that was not found as it was recorded, or was guessed.
 */
#pragma once

#include "lib/naming/source_search.h"
#include "lib/store/writer.h"
#include "query/session/session.h"

struct mended_files {
        size_t added;
        size_t replaced;
};

/* Looks only in the search's folders, because a session may name any file at all. `writer` has a
 * copy of the session. `out` starts zeroed. */
int source_mending_run(const struct session *session, struct session_writer *writer,
                       const struct source_search *search, struct mended_files *out,
                       struct error *err);
