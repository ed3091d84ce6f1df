/* The parts of one recording, joined together: samples go from the capture through the pipeline to
 * the session. This file has the steps that involve several parts, and recorder.c decides when each
 * is taken. */
#pragma once

#include "daemon/recorder/exact_counts.h"
#include "daemon/recorder/memory/resident_check.h"
#include "daemon/recorder/session_output.h"

struct collector {
        const struct record_request *request;
        const struct recorder_observer *observer;

        struct plan plan;
        struct capture *capture;
        struct pipeline *pipeline;
        struct session_output output;
        struct exact_counts counts;
        struct resident_check *resident_check; /* NULL without --memory */

        uint64_t start_ns;
};

/* Sampling is live on return. After a failure the collector needs collector_discard(), and it needs
 * collector_close() in any case. It must not move, and `request` and `observer` must outlive it. */
int collector_start(struct collector *collector, const struct store_path *store,
                    const struct record_request *request, const struct recorder_observer *observer,
                    struct error *err);
void collector_close(struct collector *collector);

/* Deletes the session. */
void collector_discard(struct collector *collector);

/* Takes in the forks, execs, exits and mappings that the kernel has reported. */
int collector_take_changes(struct collector *collector);

/* Takes in the samples so far. */
int collector_drain(struct collector *collector, struct error *err);

/* Everything that was sampled before the call is in the file afterwards. */
int collector_save(struct collector *collector, struct error *err);

/* The session shows the new state on return. */
int collector_pause(struct collector *collector, bool paused, struct error *err);
