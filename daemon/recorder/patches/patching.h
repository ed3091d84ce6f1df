/* Exact counts by patches, beside a recording's samples: answers the patcher in each target with
 * the plans for its code, and stores what the stubs count. A patch stays as long as its process, so
 * a pause or a stop only leaves the later calls out. */
#pragma once

#include "daemon/recorder/capture/capture.h"
#include "daemon/recorder/pipeline.h"

struct patching;

/* The arguments must outlive the result. */
int patching_new(const struct record_request *request, struct pipeline *pipeline,
                 struct capture *capture, struct session_writer *writer, struct patching **out,
                 struct error *err);
void patching_free(struct patching *patching);
DEFINE_CLEANUP(struct patching *, patching_free)

/* Needed when the descriptor is readable, and several times a second. */
int patching_serve(struct patching *patching);
int patching_poll_fd(const struct patching *patching);

void patching_pause(struct patching *patching, bool paused);

/* Notes whether the sample is a cost of counting. It must be of an event that measures time. */
int patching_weigh_sample(struct patching *patching, const struct sample *sample);

/* Writes the counts so far. Needed before each pipeline_flush(). */
int patching_store(struct patching *patching);

/* Writes the last counts, and answers no more patchers. If `is_early`, they are all partial. */
int patching_stop(struct patching *patching, bool is_early);
