/* One recording from its start to its sealed file. It drives the collector from an event loop, and
 * decides when the recording ends. */
#pragma once

#include "daemon/recorder/ending.h"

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

void recorder_finish(struct recorder *recorder, enum recording_end end);
