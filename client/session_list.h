/* The sessions in the store that are the caller's to see. Root sees everyone's. */
#pragma once

#include "client/analysis/session.h"
#include "lib/store/layout.h"

struct listed_session {
        uint32_t id;
        uid_t owner;
        enum store_area area;
};

struct session_list {
        bool is_everyones; /* for root, also under sudo */
        struct store_path root;
        VECTOR(struct listed_session) entries; /* oldest first */
};

/* `list` starts zeroed, but for its first field. */
int session_list_read(struct session_list *list, struct error *err);
void session_list_free(struct session_list *list);

static inline struct store_path session_list_path(const struct session_list *list,
                                                  const struct listed_session *entry)
{
        return store_file(&list->root, entry->area, entry->owner, entry->id);
}

/* The newest of the caller's own that has the name, or NULL. */
const struct listed_session *session_list_find_name(const struct session_list *list,
                                                    const char *name);

/* Opens what an id, a name or a path stands for. NULL stands for the caller's newest session. */
int session_find(const char *reference, enum session_part part, struct session **out,
                 struct error *err);

/* The path alone, of a file that may not be a session at all. `*is_in_store` may be NULL. */
int session_find_path(const char *reference, struct store_path *out, bool *is_in_store,
                      struct error *err);
