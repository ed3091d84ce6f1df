/* Writes imported counts into a session, as a new source. */
#pragma once

#include "client/import/imported.h"
#include "lib/store/writer.h"
#include "query/session/session.h"

struct store_counts_summary {
        bool was_there; /* the latest source has the same counts, so nothing was written */
        size_t functions;
        size_t matched; /* the functions, with or without counts, that the session knew */
        size_t lines;
        bool is_by_name;        /* some functions were matched without their source positions */
        const char *newer_file; /* a source file newer than the counted build, or NULL */
};

int store_counts(const struct session *session, struct session_writer *writer,
                 struct imported *imported, struct store_counts_summary *out, struct error *err);
