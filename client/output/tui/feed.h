/* The session that `top` shows: a stored one, or the latest of a sequence of short recordings. Each
 * of those starts a little before the previous one is discarded, so that disk and memory stay
 * bounded and the recent past is always there. */
#pragma once

#include "client/cli/recording_options.h"
#include "query/profile/filter.h"

struct feed_settings {
        uint64_t window_ns;  /* how long two recordings overlap */
        uint64_t history_ns; /* the age at which a recording is replaced */
        bool keeps_last;     /* the last recording stays in the store */
};

struct feed;

/* Opens what -s, --since and --until ask for. Without a range, a live series is followed, and only
 * its last `history_ns` is read. The filter must outlive the feed. */
int feed_open(const struct arguments *arguments, struct feed_settings settings,
              struct filter *filter, struct feed **out, struct error *err);

/* Records what the options of `record` ask for. */
int feed_record(const struct arguments *arguments, struct feed_settings settings, struct feed **out,
                struct error *err);

/* Ends the recordings, and removes them. Returns the id of the one that was kept, or 0. */
uint32_t feed_finish(struct feed *feed);
void feed_free(struct feed *feed);
DEFINE_CLEANUP(struct feed *, feed_free)

/* Valid until the next feed_refresh(), which is of use while feed_is_live(). After a failure there
 * is no session. */
const struct session *feed_session(const struct feed *feed);
bool feed_is_live(const struct feed *feed);
int feed_refresh(struct feed *feed, struct error *err);
