/* The daemon's side of the store: a live session is made, and later sealed into its owner's folder.
 * lib/store/layout.h has the picture. */
#pragma once

#include "lib/store/layout.h"
#include "lib/store/writer.h"

struct live_session {
        struct store_path root;
        uint32_t id;
        uid_t owner;
        gid_t owner_group;
        int lock_fd; /* held as long as the session is being recorded */
        struct session_writer *writer;
};

#define LIVE_SESSION_EMPTY                                                                         \
        {                                                                                          \
                .lock_fd = -1                                                                      \
        }

/* Takes the next id, and makes the file. */
int live_session_create(struct live_session *session, const struct store_path *root, uid_t owner,
                        gid_t owner_group, struct error *err);

/* Moves the session to its owner's folder. After a failed write, that is what was last committed.
 * Where there is no room for a compact copy, the file itself is moved. If that fails too, the live
 * file stays, and can be read. */
int live_session_seal(struct live_session *session, struct error *err);

void live_session_discard(struct live_session *session);
void live_session_close(struct live_session *session);

/* Seals every live session whose recorder has gone. Goes on past a failure, and reports the last.
 */
int live_sessions_recover(const struct store_path *root, struct error *err);
