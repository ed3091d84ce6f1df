/* Changes a finished session: on a copy, which then takes its place. Zero it to begin. */
#pragma once

#include "lib/store/writer.h"
#include "query/session/session.h"

struct session_edit {
        struct session_writer *writer;
        char *path;
        char *draft;
        char *sealed;
        pid_t sweeper;
};

int session_edit_begin(struct session_edit *edit, const struct session *session, struct error *err);
int session_edit_commit(struct session_edit *edit, struct error *err);

/* Without a commit, the session is as it was. */
void session_edit_close(struct session_edit *edit);
