/* The sampled pages of all targets, from their first touch to their free. A page that several
 * processes share is counted once.
 *
 * What a process holds as it exits stays in the level for a moment. If the recording ends then, the
 * level is what was held at the end, and not the nothing that is left afterwards. */
#pragma once

#include "daemon/recorder/memory/holdings.h"
#include "daemon/recorder/memory/memory_change.h"

enum {
        PAGE_FLOW_TOUCHED,
        PAGE_FLOW_COUNT
};

/* Zero it, then set up `holdings` and `sample_bytes`. BPF limits how many samples there are. */
struct resident_pages {
        struct holdings holdings;
        int64_t sample_bytes;
        struct hashmap sites; /* by the id of a sample */
        uint64_t untracked;   /* samples that were beyond the limit on sites */

        u64_vector sites_with_left;
        uint64_t left_until_ns;
        int64_t touched_since_left;
};

int resident_pages_apply(struct resident_pages *pages, const struct memory_change *change);

/* As holdings_advance(), for a recording that goes on. */
int resident_pages_advance(struct resident_pages *pages, uint64_t time_ns);

/* For memory that was not sampled: the site holds this much from now on, or its process has exited
 * with what it held. */
int resident_pages_set(struct resident_pages *pages, uint64_t site, uint64_t bytes);
int resident_pages_leave(struct resident_pages *pages, uint64_t site);

void resident_pages_free(struct resident_pages *pages);
