/* A session's exact counts, from its probes and its imports. Where several sources counted a
 * function's calls, the latest is used, and likewise for its lines. Counts are of the whole
 * recording, and cannot be split by time, thread or process. */
#pragma once

#include "lib/base/vector.h"
#include "lib/store/reader.h"

struct session;

struct function_count {
        uint64_t calls;           /* NOT_MEASURED if they were not counted */
        uint64_t recursive_calls; /* those of them that it made itself, or NOT_MEASURED */
        uint32_t location;        /* any one of the function's, if it was counted */
        uint32_t calls_source;    /* ids, or 0 */
        uint32_t lines_source;
        bool is_partial;
        bool omits_inlined;
        bool exceeds_samples; /* its calls were imported from a whole run, but less was sampled */
};

struct edge_count {
        uint32_t callee_id;
        uint32_t caller_location; /* of the call itself, which may be in inlined code */
        uint64_t calls;
};

struct branch_count {
        uint64_t executions;
        uint64_t taken;
};

struct line_count {
        uint32_t function_id;
        uint32_t file_id;
        uint32_t line;
        uint32_t location;
        uint64_t executions;
        uint32_t first_branch;
        uint32_t branch_count;
};

struct counts {
        VECTOR(struct count_source_row) sources;
        VECTOR(struct function_count) functions; /* by id */
        VECTOR(struct edge_count) edges;
        VECTOR(struct line_count) lines; /* by function, file and line */
        VECTOR(struct branch_count) branches;
        bool has_calls;
        /* Why the recording is not of a whole run, as in "was paused"; NULL if it is. */
        const char *shortfall;

        uint64_t probe_hits;
        /* A lower bound on the factor by which probes raised the CPU time; NAN if unknown. */
        double slowdown;
};

/* Fills `session->counts`. A function that is known only as a version of an IFUNC gets its name. */
int counts_load(struct session *session, struct error *err);
void counts_free(struct counts *counts);

/* The function that a frame stands for: that of its outermost location. */
uint32_t counts_function_of(const struct session *session, uint32_t frame_id);

/* `source_id` may be 0. */
bool counts_source_is(const struct counts *counts, uint32_t source_id, const char *kind);

/* NULL if the line was not counted. */
const struct line_count *counts_find_line(const struct counts *counts, uint32_t function_id,
                                          uint32_t file_id, uint32_t line);

/* Adds to a sum that may be NOT_MEASURED so far. Neither ever passes INT64_MAX. */
static inline void count_add(uint64_t *sum, uint64_t part)
{
        if (part != NOT_MEASURED)
                *sum = MIN((*sum == NOT_MEASURED ? 0 : *sum) + MIN(part, INT64_MAX), INT64_MAX);
}
