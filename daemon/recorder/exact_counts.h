/* The exact counts of a recording, whether probes or patches take them, and the limit on how much
 * they may slow its targets. If the request counts nothing, every function does nothing. */
#pragma once

#include "daemon/recorder/capture/capture.h"
#include "daemon/recorder/observer.h"
#include "daemon/recorder/pipeline.h"

struct exact_counts {
        /* The owner sets these, and zeroes the rest. */
        const struct record_request *request;
        const struct plan *plan;
        const struct recorder_observer *observer;
        struct capture *capture;
        struct pipeline *pipeline;
        struct session_writer *writer;

        /* At most one of the two is there. */
        struct counting *counting;
        struct patching *patching;

        struct stream_sink next_sink;
        uint64_t start_ns;
        bool has_warned_of_slowdown;
};

/* Nothing is counted until exact_counts_start(). */
int exact_counts_open(struct exact_counts *counts, struct error *err);
void exact_counts_close(struct exact_counts *counts);

/* Returns a sink that passes everything on to `next`, and learns from the samples what counting
 * costs. */
struct stream_sink exact_counts_watch_samples(struct exact_counts *counts, struct stream_sink next);

void exact_counts_start(struct exact_counts *counts, uint64_t start_ns);

int exact_counts_pause(struct exact_counts *counts);
/* Needs the changes so far. */
int exact_counts_resume(struct exact_counts *counts);

/* Needed after changes, so that new processes and libraries are counted in. */
int exact_counts_follow(struct exact_counts *counts);

/* Needed several times a second, and when the descriptor has one of `*epoll_events`. The descriptor
 * is negative if there is none. */
int exact_counts_work(struct exact_counts *counts);
int exact_counts_poll_fd(const struct exact_counts *counts, uint32_t *epoll_events);

/* Warns of a notable slowdown, or stops early at one above --max-slowdown. Needed after each drain,
 * and before the counts are stored. */
int exact_counts_limit_slowdown(struct exact_counts *counts);

/* Writes the counts so far. Needed before each pipeline_flush(). */
int exact_counts_store(struct exact_counts *counts);

/* Counts no more, and takes any probes off. Comes before anything that may wait for a worker or a
 * disk. */
void exact_counts_halt(struct exact_counts *counts);

/* Writes the last counts, after exact_counts_halt() and the last drain. */
int exact_counts_stop(struct exact_counts *counts);

/* Halts and stops while the recording goes on, which makes every count partial. */
int exact_counts_stop_early(struct exact_counts *counts);
