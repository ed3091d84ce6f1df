/* Names a finished session's frames again, wherever better debug files are found. */
#pragma once

#include "client/symbolize/debug_search.h"
#include "lib/naming/namer.h"
#include "query/session/session.h"

struct renaming {
        /* Those that lacked lines or had a problem. Any that improved is `is_described`. */
        VECTOR(struct namer_binary) binaries;
        size_t improved;
};

/* `renaming` starts zeroed. `writer` has a copy of the session. */
int renaming_run(struct renaming *renaming, const struct session *session,
                 struct session_writer *writer, const struct debug_search *search,
                 struct error *err);
void renaming_free(struct renaming *renaming);
