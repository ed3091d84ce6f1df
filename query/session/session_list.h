/* The sessions in the store that are the caller's to see. Root sees everyone's. Under sudo they are
 * the caller's own, and the machine's series. */
#pragma once

#include "query/session/merge/merge.h"

struct listed_session {
        uint32_t id;
        uid_t owner;
        enum store_area area; /* a series that has a folder in both is live */
        bool is_series;
};

struct session_list {
        bool is_everyones; /* list every user's sessions under sudo too */
        struct store_path root;
        VECTOR(struct listed_session) entries; /* oldest first */
};

/* `list` starts zeroed, except for `is_everyones`. */
int session_list_read(struct session_list *list, struct error *err);
void session_list_free(struct session_list *list);

struct session_place session_list_place(const struct session_list *list,
                                        const struct listed_session *entry);

/* The newest of the caller's own that has the name, or NULL. */
const struct listed_session *session_list_find_name(const struct session_list *list,
                                                    const char *name);

/* Finds the file, or the folders of the series, that an id, a name or a path stands for. The file
 * may not be a session at all. NULL stands for the caller's newest session. */
int session_find_place(const char *reference, struct session_place *out, struct error *err);

/* Finds the newest series that is being recorded. Without one it finds the newest series, and
 * without that the newest session. */
int session_find_series(struct session_place *out, struct error *err);

/* Opens what session_find_place() finds. A series is opened as one session. */
int session_find(const char *reference, enum session_part part, struct session **out,
                 struct error *err);
int session_open_place(const struct session_place *place, enum session_part part,
                       struct session **out, struct error *err);
