/* Sends the finished parts of a series, which come and go meanwhile. */
#pragma once

#include "client/push/pusher.h"
#include "lib/store/layout.h"

struct seen_part {
        uint32_t part;
        enum {
                PART_DUE,
                PART_SET_ASIDE, /* some of it was refused */
                PART_DUE_AGAIN,
                PART_DONE,
        } state;
};

struct push_series {
        struct store_path folder;
        struct push_cursor cursor;
        VECTOR(struct seen_part) parts; /* those in the folder, oldest first */
};

/* `series` starts zeroed, and needs push_series_close() in any case. */
int push_series_open(struct push_series *series, const struct pusher *pusher,
                     const struct store_path *folder, struct error *err);
void push_series_close(struct push_series *series);

static inline bool push_series_is_open(const struct push_series *series)
{
        return series->cursor.path;
}

/* Sends every part that has appeared since the last call, oldest first. With `retries_refused`, one
 * with refusals gets one more try after a later part has gone through whole: the fault may have
 * been the server's. */
int push_series_catch_up(struct push_series *series, struct pusher *pusher, bool retries_refused,
                         struct error *err);
