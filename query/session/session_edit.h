/* Changes a finished session: on a copy, which then takes its place. Zero it to begin. */
#pragma once

#include "lib/store/writer.h"
#include "query/session/session.h"

struct session_edit {
        struct session_writer *writer;
        char *path;        /* of the session, with links resolved */
        char *draft;       /* the copy that the writer changes */
        char *sealed;      /* the compacted draft, which is renamed to `path` */
        pid_t cleanup_pid; /* a child that removes both copies if this process is killed */
};

int session_edit_begin(struct session_edit *edit, const struct session *session, struct error *err);
int session_edit_commit(struct session_edit *edit, struct error *err);

/* Without a commit, the session is as it was. */
void session_edit_close(struct session_edit *edit);
