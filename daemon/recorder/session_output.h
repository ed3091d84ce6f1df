/* Where a recording is written down: one live session, or each part of a series in turn. */
#pragma once

#include "daemon/recorder/summary.h"
#include "daemon/spool/series.h"

struct session_output {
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

#define SESSION_OUTPUT_EMPTY                                                                       \
        {                                                                                          \
                .series = SERIES_EMPTY, .session = LIVE_SESSION_EMPTY                              \
        }

/* Makes the file. A series that was paused is taken up paused. The arguments of this function and
 * of the next must outlive the output. */
int session_output_open(struct session_output *output, const struct store_path *store,
                        const struct record_request *request, struct plan *plan, struct error *err);

/* Comes after the capture and the pipeline have started at `start_ns`, and before any sample. */
int session_output_begin(struct session_output *output, struct capture *capture,
                         struct pipeline *pipeline, uint64_t start_ns);

void session_output_pause(struct session_output *output, bool paused, uint64_t time_ns);

static inline const char *session_output_live_state(const struct session_output *output)
{
        return output->is_paused ? "paused" : "recording";
}

/* Every sample up to `time_ns` must have been flushed. A series may go on to its next part. */
int session_output_save(struct session_output *output, uint64_t time_ns, struct error *err);

/* Commits in a state of the caller's choice. */
int session_output_commit(struct session_output *output, const char *state, uint64_t time_ns,
                          struct error *err);

/* `*path` is where the session or the series is, also after a failure. */
int session_output_seal(struct session_output *output, struct store_path *path, struct error *err);

void session_output_discard(struct session_output *output);
void session_output_close(struct session_output *output);
