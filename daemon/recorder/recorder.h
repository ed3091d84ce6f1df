/* One recording from its start to its sealed file. It joins the capture to the pipeline, and drives
 * both from an event loop. */
#pragma once

#include "daemon/recorder/pipeline.h"
#include "lib/store/layout.h"

struct recorder_progress {
        uint64_t elapsed_ns;
        uint64_t samples;
        uint64_t lost;
};

struct recorder_observer {
        void (*progress)(void *context, const struct recorder_progress *progress);
        /* For the user, while there is still time to act on it. */
        void (*warning)(void *context, const char *text);
        /* No probe is left in any target, and none will be put there. */
        void (*probes_removed)(void *context);
        /* Sampling is over, and what is left is to name and save it. */
        void (*ending)(void *context);
        /* Called once. `path` is "" if there is no session. `problem` is "" if all went well. */
        void (*finished)(void *context, const char *path, const char *problem);
        void *context;
};

struct recorder;

/* Sampling is live on return, and a failure leaves no session. `request` must outlive `*out`. */
int recorder_start(sd_event *event, const struct store_path *store,
                   const struct record_request *request, struct recorder_observer observer,
                   struct recorder **out, struct error *err);
void recorder_free(struct recorder *recorder);
DEFINE_CLEANUP(struct recorder *, recorder_free)

uint32_t recorder_session_id(const struct recorder *recorder);

/* The session shows the new state on return. */
void recorder_pause(struct recorder *recorder, bool paused);

enum recording_end {
        END_COMPLETE,
        END_INTERRUPTED,
        END_DISCARDED
};

void recorder_finish(struct recorder *recorder, enum recording_end end);
