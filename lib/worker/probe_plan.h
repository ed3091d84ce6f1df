/* WORKER_PROBES: where in a binary to put probes, and how to compute the numbers of calls and of
 * executions of lines from their hits.
 *
 * Request: after the common part, a struct probe_request, the pattern for --count and the pattern
 * for --count-lines.
 * Reply: a struct plan_head, and then functions up to its end. A function is a struct
 * function_head, its name, its problem, a struct probe_site for each site, and for each line a
 * struct line_head and its terms.
 *
 * Patches are asked for in the same way. Functions then have no sites, those with PLANNED_CALLS are
 * numbered in their order, and lib/worker/patch_plan.h has what follows the last. */
#pragma once

#include "bpf/probes.h"
#include "lib/base/arena.h"
#include "lib/base/cursor.h"
#include "lib/base/vector.h"

struct probe_request {
        uint64_t most_functions; /* with more matches, only the names of some come back */
        uint32_t first_patched;  /* the number of the first function to patch; 0 for probes */
        uint16_t is_for_all;     /* --count-all, which leaves out the C runtime's start-up code */
        uint16_t hooks_loader;
};

struct plan_head {
        uint64_t match_count;
        uint64_t matched_branches; /* a bit for each, in the order of pattern_branches_find() */
        uint64_t patches_size;     /* of the end of the reply */
};

enum planned_flags {
        PLANNED_CALLS = 1 << 0,         /* its entry is reached by calls, and can be probed */
        PLANNED_OMITS_INLINED = 1 << 1, /* it also has inlined copies, which are not counted */
        PLANNED_VERSION = 1 << 2,       /* one of several that the IFUNC of this name may choose */
        PLANNED_ONLY_INLINED = 1 << 3,  /* it has only inlined copies, and so no sites */
        PLANNED_UNPATCHABLE = 1 << 4,   /* its problem says why */
};

struct function_head {
        uint64_t file_offset;
        uint32_t flags;
        uint32_t site_count;
        uint32_t line_count;
        uint32_t padding;
};

/* Sites are numbered from 0 in each function, in `action.entry` too. */
struct probe_site {
        uint64_t file_offset;
        struct probe_action action;
        uint32_t reports_branch;
        uint32_t padding;
};

struct line_head {
        uint64_t file_offset; /* of one of its instructions */
        uint64_t term_count;
};

/* The number of a line's executions is the sum of its terms. A term is `per_hit` times the hits of
 * a site, plus `per_taken` times the number of those at which the site's branch was taken. */
struct count_term {
        uint32_t site;
        int16_t per_hit;
        int16_t per_taken;
};

typedef VECTOR(struct probe_site) site_vector;
typedef VECTOR(struct count_term) term_vector;

struct planned_line {
        uint64_t file_offset;
        size_t first_term;
        size_t term_count;
};

struct planned_function {
        const char *name;
        const char *problem; /* what cannot be counted and why, or "" */
        uint64_t file_offset;
        enum planned_flags flags;
        site_vector sites;
        VECTOR(struct planned_line) lines;
        term_vector terms;
};

void planned_function_free(struct planned_function *function);

/* Adds a function to a reply. */
int planned_function_append(const struct planned_function *function, byte_vector *reply);

struct probe_plan {
        uint64_t match_count;
        uint64_t matched_branches;
        size_t site_count;
        VECTOR(struct planned_function) functions;
        struct arena strings;
        byte_vector patches; /* for patch_plan_read() */
};

/* Fills a zeroed plan, which needs probe_plan_free() even after a failure. -EBADMSG if the reply is
 * malformed. After success, every reference to a site is in range. */
int probe_plan_read(struct probe_plan *plan, struct cursor *reply);
void probe_plan_free(struct probe_plan *plan);
