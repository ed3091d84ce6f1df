/* A session recorded with --threads, as if its threads had been sampled off the CPU too. */
#pragma once

#include "query/profile/filter.h"

struct wall_time {
        /* The recorded one, with one event whose weights are nanoseconds, and with frames such as
         * [runnable] for the time that no code accounts for. Other ids are the same in both. */
        struct session session;

        /* Cut to the filter's range of time, in which a thread's weights add up to its waiting time
         * or to its lifetime. A wait is split among the session's buckets, and its count is that of
         * the sampling periods that it lasted, but at least 1. */
        VECTOR(struct sample_row) samples;
};

/* Time on a CPU is split as the samples of `event_id` are. `recorded` must outlive the result. */
int wall_time_new(const struct session *recorded, const struct filter *filter, uint32_t event_id,
                  struct wall_time **out, struct error *err);
void wall_time_free(struct wall_time *wall);
DEFINE_CLEANUP(struct wall_time *, wall_time_free)

/* Whether a target spent so little of its time on a CPU that only --threads can explain it. */
bool wall_time_is_unexplained(const struct session *session);
