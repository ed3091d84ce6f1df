/* The daemon's side of the store: a live session is made, and later sealed into its owner's folder.
 * lib/store/layout.h has the picture. */
#pragma once

#include "lib/store/layout.h"
#include "lib/store/writer.h"

struct live_session {
        struct store_path root;
        uint32_t id;
        bool is_of_series;
        uint32_t part; /* of the series */
        uid_t owner;
        gid_t owner_group;
        int lock_fd; /* held as long as the session is being recorded */
        struct session_writer *writer;
};

#define LIVE_SESSION_EMPTY                                                                         \
        {                                                                                          \
                .lock_fd = -1                                                                      \
        }

/* Makes the file, for a session of which the store and the owner are set. One that is not a part of
 * a series takes the next id. */
int live_session_create(struct live_session *session, struct error *err);

/* Makes both folders of a series, which takes the next id if it has none. */
int live_session_make_series(struct live_session *series);

/* Returns a descriptor of the folder that the session will be sealed into. */
int live_session_open_destination(const struct live_session *session);

struct store_path live_session_path(const struct live_session *session, enum store_area area);

/* Of the live file and its log. */
uint64_t live_session_bytes(const struct live_session *session);

/* Describes a failure to write to the store, and returns `code`. */
int store_explain_failure(const struct store_path *root, int code, struct error *err);

/* Moves the session to its owner's folder. After a failed write, that is what was last committed.
 * Where there is no room for a compact copy, the file itself is moved. If that fails too, the live
 * file stays, and can be read. */
int live_session_seal(struct live_session *session, struct error *err);

void live_session_discard(struct live_session *session);
void live_session_close(struct live_session *session);

/* Seals every live session whose recorder has gone. It goes on past a failure, and returns the last
 * one. */
int live_sessions_recover(const struct store_path *root, struct error *err);
