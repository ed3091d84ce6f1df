/* Everything that is known of a session's threads, and what follows from it. */
#pragma once

#include "lib/base/numbers.h"
#include "query/views/threads/balance.h"
#include "query/views/threads/causes.h"
#include "query/views/threads/cpu_waits.h"
#include "query/views/threads/lock_uses.h"
#include "query/views/threads/regions.h"

enum finding_kind {
        FINDING_IMBALANCE,
        FINDING_CHURN,
        FINDING_CONTENTION,
        FINDING_SPINNING,
        FINDING_OVERSUBSCRIPTION,
        FINDING_SERIAL,
        FINDING_STARVATION, /* other work had the CPUs */
        FINDING_THROTTLING, /* by a cgroup's quota */
};

/* The code that a finding is about. Each field may be 0. */
struct code_place {
        uint32_t function_id;
        uint32_t file_id;
        uint32_t line;
};

static inline struct code_place code_place_of(const struct location_row *location)
{
        if (!location)
                return (struct code_place){ 0 };
        return (struct code_place){ location->function_id, location->file_id, location->line };
}

struct finding {
        enum finding_kind kind;
        const char *text; /* in plain words, with the evidence */
        uint64_t ns;      /* what is at stake */
        struct code_place place;
};

/* Threads that have one row in a table. */
struct track_group {
        u32_vector track_ids;
        struct state_times times;
};

struct threads {
        struct timeline timeline;
        struct causes causes;
        struct critical_path path;
        struct concurrency concurrency;
        struct serial serial;
        struct balance balance;
        region_vector regions;
        lock_use_vector lock_uses;
        struct cpu_waits cpu_waits; /* of the critical path */
        delayed_thread_vector delayed;

        struct state_times times; /* of all that are selected */
        uint64_t cpu_ns;          /* theirs too, with what they used while events were lost */
        VECTOR(struct track_group) groups;
        VECTOR(struct finding) findings;
        string_vector notes; /* on what is uncertain */

        /* Whoever says that nothing stands out must also say these two. */
        const char *looked_at;  /* "3 threads, 21 rounds over 1.02 s, for..."; NULL if too short */
        string_vector not_seen; /* each a phrase: "the threads that the filters leave out" */
        struct arena arena;
};

/* The arguments are as for timeline_load(). */
int threads_analyse(const struct profile *profile, const regex_t *spin, struct threads *out,
                    struct error *err);
void threads_free(struct threads *threads);

/* As in JSON: "imbalance", "contention"... */
const char *finding_kind_name(enum finding_kind kind);

/* Whether enough time is known for any finding. */
bool threads_can_be_judged(const struct threads *threads);

/* As in a finding or a note: "0.25 s", or "1.5 ms" for what that would round away. */
struct number_text threads_format_time(uint64_t ns);

/* The last steps of threads_analyse(). */
int threads_describe_scope(struct threads *threads);
int threads_add_findings(struct threads *threads);
