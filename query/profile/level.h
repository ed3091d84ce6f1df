/* A measure that does not add up over time, such as bytes held. Each of its rows gives the amount
 * of one thread's stack from the row's time until that stack's next row. */
#pragma once

#include "query/profile/filter.h"

typedef VECTOR(struct sample_row) level_row_vector;

/* The sum over the threads that the filter keeps, from this time until the next moment's. */
struct level_moment {
        uint64_t time_ns;
        uint64_t weight;
};

struct level {
        level_row_vector rows;               /* by time, of all threads */
        VECTOR(struct level_moment) moments; /* by time */
};

/* `out` starts zeroed, and needs level_free() in any case. */
int level_load(const struct session *session, uint32_t event_id, const struct filter *filter,
               struct level *out, struct error *err);
void level_free(struct level *level);

/* The moment that stands for the filter's range of time: its last, or for COMBINE_PEAK its highest.
 * It may have begun before the range. Where there is none, its weight is 0. */
struct level_moment level_choose(const struct level *level, enum combination combination,
                                 const struct filter *filter);

/* Appends a row for each thread and stack that has anything at that time. Returns 0 or -ENOMEM. */
int level_rows_at(const struct level *level, uint64_t time_ns, level_row_vector *out);
