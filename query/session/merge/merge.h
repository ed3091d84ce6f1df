/* Makes one session out of the parts of a series, out of several sessions, or out of a range of
 * time in either. Whatever reads the result need not know where it came from. */
#pragma once

#include "lib/store/writer.h"
#include "query/session/merge/session_place.h"
#include "query/session/time_range.h"

/* What a view needs beyond the cost of each stack in each thread. The less, the quicker. */
enum merge_needs {
        NEEDS_CPUS = 1 << 0,
        NEEDS_TIMES = 1 << 1, /* in longer steps where there are millions of samples */
        NEEDS_TIME_SUMS = 1 << 2,
        NEEDS_SOURCE = 1 << 3,
        NEEDS_CODE = 1 << 4,
        NEEDS_WAITS = 1 << 5,    /* these cannot be merged, so the merge is refused */
        NEEDS_DATABASE = 1 << 6, /* every row as it was, in SQLite */

        /* The two below ask for less than the stacks. */
        NEEDS_NO_CALLERS = 1 << 7, /* only each stack's leaf, and whether the stack was whole */
        NEEDS_HASTE = 1 << 8,      /* of a very long series, only the totals and the sums by time */
};

/* What to merge: which sessions, which time in them, and in how much detail. */
struct selection {
        VECTOR(struct session_place) places;
        struct time_range range;
        uint64_t last_ns; /* in the place of a range: this much before the end */
        enum merge_needs needs;

        /* The ends of a --time filter, from the start of the result. Rounding a sample's time never
         * moves it across either. */
        uint64_t boundaries_ns[2];
};

void selection_free(struct selection *selection);

static inline bool selection_is_one_file(const struct selection *selection)
{
        return selection->places.count == 1 && !selection->places.items[0].is_series;
}

/* With SESSION_HEAD, only the parts' own totals are read. */
int merge_open(const struct selection *selection, enum session_part part, struct session **out,
               struct error *err);

/* Writes a session file to a stream. `*summary` is its head. */
int merge_save(const struct selection *selection, FILE *file, struct session **summary,
               struct error *err);
