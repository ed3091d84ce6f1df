/* The cursor: what one server has accepted of one series or session. It numbers each part's sample
 * rows in order of time, so it stays valid when a later push has other slices or another range. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vector.h"

/* As the end of a run, it marks that the part has no more rows. */
#define ALL_ROWS UINT64_MAX

struct sent_rows {
        uint32_t part; /* 0 for a session */
        uint64_t first;
        uint64_t end;
};

struct push_cursor {
        char *path;
        FILE *lock;
        VECTOR(struct sent_rows) sent; /* in order, and no two touch */
        uint32_t newest_part;          /* the newest whose sending has begun, or 0 */
        uint64_t reached_ns;           /* the time up to which it has been sent, since 1970 */
};

/* The folder for cursors, to be freed: systemd's StateDirectory, or the user's XDG_STATE_HOME. */
int push_cursor_default_folder(char **out, struct error *err);

/* Reads the cursor that belongs to `key`, and locks it; -EBUSY if another pusher has. With
 * `is_fresh` it starts empty. `cursor` starts zeroed, and needs push_cursor_close() in any case. */
int push_cursor_open(struct push_cursor *cursor, const char *folder, const char *key, bool is_fresh,
                     struct error *err);
void push_cursor_close(struct push_cursor *cursor);

/* Replaces the file in one step, and waits for the disk. */
int push_cursor_save(const struct push_cursor *cursor, struct error *err);

/* Returns 0 or -ENOMEM. */
int push_cursor_add(struct push_cursor *cursor, struct sent_rows rows);
void push_cursor_forget_before(struct push_cursor *cursor, uint32_t part);

/* Narrows `*first` and `*end` to the first run between them that has not been sent. Returns false
 * if there is none. */
bool push_cursor_find_unsent(const struct push_cursor *cursor, uint32_t part, uint64_t *first,
                             uint64_t *end);
