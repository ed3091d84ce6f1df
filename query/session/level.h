/* A measure that does not add up over time, such as bytes held. Each of its rows gives the amount
 * of one thread's stack from the row's time until that stack's next row. */
#pragma once

#include "query/session/session.h"

static inline enum combination event_combination(const struct session *session, uint32_t event_id)
{
        return session->measures.items[session->events.items[event_id].measure_id].combination;
}

static inline bool event_is_level(const struct session *session, uint32_t event_id)
{
        return event_combination(session, event_id) != COMBINE_FLOW;
}

bool session_has_levels(const struct session *session);

/* By time. */
typedef VECTOR(struct sample_row) level_row_vector;

/* `out` starts empty, and needs vector_free() in any case. */
int level_load(const struct session *session, uint32_t event_id, level_row_vector *out,
               struct error *err);

/* Appends a row for each thread and stack that has anything at that time. Returns 0 or -ENOMEM. */
int level_rows_at(const level_row_vector *rows, uint64_t time_ns, level_row_vector *out);

/* The difference between a row and the one before it. Changes add up to the level. */
struct level_change {
        uint64_t time_ns;
        uint32_t thread_id;
        uint32_t node_id;
        int64_t samples;
        int64_t weight;
        bool is_hidden; /* by the frame filters, so it counts only towards 100% */
};

typedef VECTOR(struct level_change) level_change_vector;

/* Appends those in a range of time, in order. The first bring the level from nothing to what it was
 * as the range began. Returns 0 or -ENOMEM. */
int level_list_changes(const level_row_vector *rows, uint64_t from_ns, uint64_t until_ns,
                       level_change_vector *out);

/* The sum of the changes so far, from this time until the next moment's. */
struct level_moment {
        uint64_t time_ns;
        uint64_t weight;
        uint64_t shown_weight; /* the part of it that is not hidden */
};

typedef VECTOR(struct level_moment) level_moment_vector;

/* Returns 0 or -ENOMEM. */
int level_list_moments(const level_change_vector *changes, level_moment_vector *out);

/* The first of the highest, or NULL if there is none. */
const struct level_moment *level_find_peak(const level_moment_vector *moments);
