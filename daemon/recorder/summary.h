/* The rows that describe a recording as a whole: the session's own, its events' and its notes. */
#pragma once

#include "daemon/recorder/capture/capture.h"
#include "daemon/recorder/pipeline.h"

struct summary {
        const struct plan *plan;
        const char *target;   /* the request's */
        char title[PATH_MAX]; /* the same, with the number of runs if there are several */
        struct session_row session;
        struct event_row events[MOST_EVENTS];
        uint64_t paused_ns;
        struct cpu_times times_before;
        struct capture_totals before; /* those of the earlier parts of a series */
        struct notes notes;
        size_t stored_note_count; /* of these and the plan's */
        struct arena strings;
};

/* `summary` starts zeroed. The plan and the request must outlive it. */
int summary_begin(struct summary *summary, const struct plan *plan,
                  const struct record_request *request, uint32_t id, uint64_t started_ns);
void summary_free(struct summary *summary);

/* Turns to the next part of a series. `totals` are those that the last one ended with. */
void summary_begin_again(struct summary *summary, uint64_t started_ns,
                         const struct capture_totals *totals);

/* In a state that ends the recording, the samples are also checked against the counters. */
void summary_update(struct summary *summary, const char *state, uint64_t duration_ns,
                    const struct pipeline *pipeline, const struct capture_totals *totals);

void summary_store(struct summary *summary, struct session_writer *writer);

enum agreement {
        TOTALS_AGREE,           /* or there is nothing to compare */
        TOTALS_SAMPLES_MISSING, /* the row's `lost` has grown by them */
        TOTALS_COUNTER_SHORT,   /* the row no longer has an exact total */
};

/* The kernel's counter of CPU time runs on while a hypervisor keeps the CPU, but no sample is
 * taken. Returns how much of a cpu-clock event's total is down to that, or 0 if it is too little to
 * tell. `machine` is how the sampled CPUs spent the same time. */
uint64_t summary_stolen_part_ns(const struct event_row *clock, struct cpu_times machine);

/* Checks an event's samples against its counter. If samples are known to be missing, any shortfall
 * counts, and not only one beyond chance. */
enum agreement summary_reconcile(struct event_row *event, bool is_known_short);
