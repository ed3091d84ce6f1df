/* Sends what the cursor lacks, and tells the user on stderr what it could not. Each function
 * returns -EINTR if a stop was asked for. */
#pragma once

#include "client/push/push_cursor.h"
#include "client/push/push_slices.h"
#include "query/session/time_range.h"

struct push_counts {
        uint64_t profiles; /* that were accepted */
        uint64_t samples;
        uint64_t refused_profiles;
        uint64_t refused_samples;
        uint64_t unreadable_parts;
        bool has_repeats; /* some were left out, as they had been sent before */
};

struct pusher {
        struct server server;
        struct given_labels labels;
        char *state_folder;
        uint64_t slice_ns;
        struct time_range range;
        bool sends_again;

        size_t most_bytes; /* 0 until the server has found a profile too large */
        struct push_counts counts;
};

void pusher_free(struct pusher *pusher);

/* `source` tells a session or a series from any other. */
int pusher_open_cursor(const struct pusher *pusher, const char *source, struct push_cursor *cursor,
                       struct error *err);

/* A profile that is refused stays out of the cursor, and the rest are sent. -EBADMSG if the samples
 * cannot be read. */
int pusher_send_part(struct pusher *pusher, struct push_cursor *cursor, uint32_t part,
                     const struct session *session, struct error *err);

int pusher_send_session(struct pusher *pusher, const struct session *session, struct error *err);
