/* Everything that is known of a session's threads, and what follows from it. */
#pragma once

#include "query/views/threads/balance.h"
#include "query/views/threads/causes.h"
#include "query/views/threads/critical_path.h"

enum finding_kind {
        FINDING_IMBALANCE,
        FINDING_CHURN,
        FINDING_CONTENTION,
        FINDING_SPINNING,
        FINDING_OVERSUBSCRIPTION,
        FINDING_SERIAL
};

struct finding {
        enum finding_kind kind;
        const char *text; /* in plain words, with the evidence */
        uint64_t ns;      /* what is at stake */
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
        struct balance balance;

        struct state_times times; /* of all that are selected */
        VECTOR(struct track_group) groups;
        VECTOR(struct finding) findings;
        string_vector notes; /* on what is uncertain */
        struct arena arena;
};

/* The arguments are as for timeline_load(). */
int threads_analyse(const struct profile *profile, const regex_t *spin, struct threads *out,
                    struct error *err);
void threads_free(struct threads *threads);

/* The last step of threads_analyse(). */
int threads_add_findings(struct threads *threads);
