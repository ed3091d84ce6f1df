/* Where a recording is written down: one live session, or each part of a series in turn. */
#pragma once

#include "daemon/recorder/summary.h"
#include "daemon/spool/series.h"

struct ledger {
        const struct record_request *request;
        struct plan *plan;
        struct capture *capture;
        struct pipeline *pipeline;

        struct series series; /* open if the session is a part of one */
        struct live_session session;
        struct summary summary;
        struct capture_totals totals; /* as of the last commit */
        uint64_t start_ns;            /* of the session, or of the part */
        bool is_paused;
        struct gap_row pause; /* the latest */
};

#define LEDGER_EMPTY                                                                               \
        {                                                                                          \
                .series = SERIES_EMPTY, .session = LIVE_SESSION_EMPTY                              \
        }

/* Makes the file. All that is given to these two must outlive the ledger. A series that was paused
 * is taken up paused. */
int ledger_open(struct ledger *ledger, const struct store_path *store,
                const struct record_request *request, struct plan *plan, struct error *err);

/* Comes after the capture and the pipeline have started at `start_ns`, and before any sample. */
int ledger_begin(struct ledger *ledger, struct capture *capture, struct pipeline *pipeline,
                 uint64_t start_ns);

void ledger_pause(struct ledger *ledger, bool paused, uint64_t time_ns);

static inline const char *ledger_live_state(const struct ledger *ledger)
{
        return ledger->is_paused ? "paused" : "recording";
}

/* Every sample up to `time_ns` must have been flushed. A series may go on to its next part. */
int ledger_save(struct ledger *ledger, uint64_t time_ns, struct error *err);

/* Commits in a state of the caller's choice. */
int ledger_commit(struct ledger *ledger, const char *state, uint64_t time_ns, struct error *err);

/* `*path` is where the session or the series is, also after a failure. */
int ledger_seal(struct ledger *ledger, struct store_path *path, struct error *err);

void ledger_discard(struct ledger *ledger);
void ledger_close(struct ledger *ledger);
