/* What each thread did at each moment, in a session that was recorded with --threads. */
#pragma once

#include "lib/base/hashmap.h"
#include "query/profile/stack_roles.h"

enum thread_state {
        STATE_ACTIVE,
        STATE_SPINNING,
        STATE_RUNNABLE,
        STATE_WAITING,
        STATE_UNKNOWN,
        STATE_COUNT
};

struct state_times {
        uint64_t ns[STATE_COUNT];
};

struct span {
        uint64_t from_ns;
        uint64_t until_ns;
};

/* A sample of the profile's event. */
struct track_sample {
        uint64_t time_ns;
        uint32_t call;
        uint32_t count : 31;
        uint32_t is_spinning : 1;
};

/* One lifetime of a thread. A thread that left the recorded cgroup and came back has several. */
struct thread_track {
        struct lifetime_row row;
        struct span life; /* the part of it within the timeline's range; may be empty */
        const struct thread_row *thread;
        const struct process_row *process;
        const char *label;  /* "main", "pool_worker 1" */
        const char *family; /* the label without its number */
        bool is_selected;   /* by the filter, and alive in the range */

        VECTOR(struct wait_row) waits;       /* in order, and without overlaps */
        VECTOR(struct track_sample) samples; /* in order */
        uint64_t sample_count;               /* the sum of their counts */
        struct state_times times;
};

struct timeline {
        /* Telling active time from spinning needs all of a thread's samples, with all their frames.
         * If the given filter drops any, `profile` is `own_profile`, which is built without it. */
        const struct profile *profile;
        struct profile *own_profile;
        struct filter own_filter;

        struct span range; /* the target's life, or as much of it as --time leaves */
        VECTOR(struct thread_track) tracks; /* by the id of their lifetime */
        u32_vector order;                   /* the selected ones, as they began */
        VECTOR(struct object_row) objects;
        VECTOR(struct outsider_row) outsiders;
        struct stack_roles roles;
        uint32_t cpu_count;
        uint32_t used_cpu_count;
        struct arena arena;
};

/* `spin` may be NULL, or names more functions that spin. -ENODATA if threads were not recorded.
 * `out` starts zeroed, must not move, and needs timeline_free() in any case. */
int timeline_load(const struct profile *profile, const regex_t *spin, struct timeline *out,
                  struct error *err);
void timeline_free(struct timeline *timeline);

/* Lets the filter choose threads by the labels and families that a timeline gives them. */
int timeline_resolve_labels(const struct session *session, struct filter *filter,
                            struct error *err);

static inline uint64_t span_ns(struct span span)
{
        return span.until_ns > span.from_ns ? span.until_ns - span.from_ns : 0;
}

static inline struct span span_within(struct span a, struct span b)
{
        return (struct span){ MAX(a.from_ns, b.from_ns), MIN(a.until_ns, b.until_ns) };
}

/* For vector_sort(): by their starts. */
int span_compare(const void *left, const void *right);

static inline struct span wait_blocked(const struct wait_row *wait)
{
        return (struct span){ wait->start_ns, wait->start_ns + wait->waiting_ns };
}

static inline struct span wait_runnable(const struct wait_row *wait)
{
        return (struct span){ wait->start_ns + wait->waiting_ns,
                              wait->start_ns + wait->waiting_ns + wait->runnable_ns };
}

static inline struct span wait_whole(const struct wait_row *wait)
{
        return (struct span){ wait->start_ns, wait_runnable(wait).until_ns };
}

static inline const struct stack_role *timeline_wait_role(const struct timeline *timeline,
                                                          const struct wait_row *wait)
{
        return &timeline->roles.of_nodes.items[wait->node_id];
}

static inline const struct stack_role *timeline_sample_role(const struct timeline *timeline,
                                                            const struct track_sample *sample)
{
        return &timeline->roles.of_calls.items[sample->call];
}

/* The innermost function outside the kernel. Inlined functions count as the one that holds them,
 * since which of them is hottest is a matter of chance. */
uint32_t timeline_sample_function(const struct timeline *timeline,
                                  const struct track_sample *sample);

static inline uint64_t state_times_on_cpu(const struct state_times *times)
{
        return times->ns[STATE_ACTIVE] + times->ns[STATE_SPINNING];
}

uint64_t state_times_sum(const struct state_times *times);
void state_times_add(struct state_times *sum, const struct state_times *part);

/* The times add up to the part of the span in which the thread was alive. Its time on a CPU is
 * split into active and spinning as its samples in the span are. */
struct state_times thread_track_times(const struct thread_track *track, struct span span);

/* The time on a CPU that one of its samples stands for, or 0 if it has none. */
static inline uint64_t thread_track_period_ns(const struct thread_track *track)
{
        return track->sample_count ? state_times_on_cpu(&track->times) / track->sample_count : 0;
}

/* The index of the first sample at or after `from_ns`. */
static inline size_t thread_track_first_sample(const struct thread_track *track, uint64_t from_ns)
{
        return from_ns ? vector_count_up_to(&track->samples, time_ns, from_ns - 1) : 0;
}
