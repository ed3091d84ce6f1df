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

struct series_push {
        struct store_path folder;
        struct push_cursor cursor;
        VECTOR(struct seen_part) parts; /* those in the folder, oldest first */
};

/* `series` starts zeroed, and needs series_push_close() in any case. */
int series_push_open(struct series_push *series, const struct pusher *pusher,
                     const struct store_path *folder, struct error *err);
void series_push_close(struct series_push *series);

static inline bool series_push_is_open(const struct series_push *series)
{
        return series->cursor.path;
}

/* Sends every part that has appeared since the last call, oldest first. With `may_return`, one with
 * refusals gets one more try after a later part has gone through whole: the fault may have been the
 * server's. */
int series_push_catch_up(struct series_push *series, struct pusher *pusher, bool may_return,
                         struct error *err);
