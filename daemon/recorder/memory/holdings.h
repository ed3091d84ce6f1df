/* The memory that each site holds, and the rows that say so. A site is a thread and a stack.
 *
 * Time passes in steps. For each step, a site gets a row for what it allocated, one for what it
 * held at the step's end, and one for what it held when the sum of all sites was highest. The last
 * two are written only if they differ from the site's rows before. */
#pragma once

#include "daemon/recorder/sample_sums.h"
#include "lib/base/hashmap.h"

enum {
        MOST_FLOWS = 3,
        MOST_SITES = 500000,
};

/* Some samples, and what they stand for. */
struct sampled {
        int64_t samples;
        int64_t weight;
};

static inline struct sampled sampled_negated(struct sampled amount)
{
        return (struct sampled){ -amount.samples, -amount.weight };
}

struct site {
        uint64_t key;                     /* hashmap_pair() of the ids of its thread and its node */
        struct sampled flows[MOST_FLOWS]; /* in this step */
        struct sampled live;
        struct sampled left; /* by a process that has ended. It is in the level, and in no peak */

        /* `at_peak` is saved at the first change after each peak, so a new peak costs nothing. */
        struct sampled at_peak;
        uint64_t peak_number;

        struct sampled stored_level;
        struct sampled stored_peak;
        bool is_changed;
};

/* Zero it, then set the first fields. */
struct holdings {
        struct session_writer *writer;
        struct sample_sums *sums;
        uint64_t bucket_ns;
        uint32_t first_event_id; /* those of the flows, then the level's, then the peak's */
        size_t flow_count;
        bool keeps_what_is_left; /* for good, so a site that has nothing else will not change again
                                  */

        struct hashmap sites;
        VECTOR(struct site *) changed;
        struct sampled live;

        uint64_t time_ns;
        uint64_t step_start_ns;
        struct sampled step_peak;
        uint64_t step_peak_ns;
        uint64_t peak_number;

        /* By event: the sum of a flow, the level as of the last step, and the highest peak. */
        struct sampled totals[MOST_FLOWS + 2];
};

/* Moves on to a time of the session, and writes the steps that have ended. An earlier time is taken
 * as the present one. */
int holdings_advance(struct holdings *holdings, uint64_t time_ns);

/* Writes the present step, which is the last. */
int holdings_finish(struct holdings *holdings);

/* Finds or adds a site that is about to change. It is valid until time moves on. -E2BIG if there
 * are too many to add it, which never happens to one that holds anything. */
int holdings_open_site(struct holdings *holdings, uint64_t key, struct site **out);

/* `amount` is negative for what is freed. */
void holdings_change_live(struct holdings *holdings, struct site *site, struct sampled amount);

/* For what a site still held as its process ended. */
void holdings_leave(struct holdings *holdings, struct site *site, struct sampled amount);

void holdings_add_to_flow(struct site *site, size_t flow, struct sampled amount);

void holdings_free(struct holdings *holdings);
