/* Gives a finished session the source text that was not found as it was recorded. */
#pragma once

#include "lib/naming/source_search.h"
#include "lib/store/writer.h"
#include "query/session/session.h"

/* Looks only in the search's folders, because a session may name any file at all. `writer` has a
 * copy of the session. Returns how many files were found, or a negative errno. */
int source_mending_run(const struct session *session, struct session_writer *writer,
                       const struct source_search *search, struct error *err);
