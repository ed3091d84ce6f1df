/* The parallel regions of OpenMP programs, in libgomp and in LLVM's runtime. */
#pragma once

#include "query/views/threads/imbalance.h"

/* One region in one process, over all the times that it ran. */
struct region {
        const struct process_row *process;
        uint32_t body_id;     /* a function that the compiler made of it */
        const char *function; /* the one that it is written in; the body if that is not known */
        uint32_t file_id;     /* these two are of its directive, or 0 */
        uint32_t line;

        uint32_t thread_count; /* that are known to have been in its team */
        uint32_t pool_size;    /* the threads that could have been */
        uint64_t wall_ns;      /* from its start to its end */
        uint64_t waiting_ns;   /* of all its threads, for each other: at barriers and for locks */
        struct imbalance imbalance;
};

typedef VECTOR(struct region) region_vector;

/* Of the selected threads, longest first. `out` starts empty, and has its strings in `arena`. */
int regions_find(const struct hand_overs *hand_overs, region_vector *out, struct arena *arena,
                 struct error *err);

/* Whether the thread is one of OpenMP's workers, or has begun a region. */
bool track_uses_openmp(const struct timeline *timeline, const struct thread_track *track);

/* "solve at solver.c:12". NULL if memory ran out. */
const char *region_text(const struct session *session, const struct region *region,
                        struct arena *arena);

static inline double region_waiting_percent(const struct region *region)
{
        return region->wall_ns ? 100 * (double)region->waiting_ns / (double)region->wall_ns /
                                         region->thread_count
                               : NAN;
}
