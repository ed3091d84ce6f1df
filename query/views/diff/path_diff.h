/* The wall time and the critical paths of two sessions that were recorded with --threads. */
#pragma once

#include "query/views/diff/diff.h"
#include "query/views/threads/threads.h"

struct path_change {
        const char *function;
        const char *module; /* may be NULL, and then so is the language */
        const char *language;
        uint64_t ns[SIDE_COUNT];
};

struct path_diff {
        struct threads sides[SIDE_COUNT];
        VECTOR(struct path_change) functions; /* by the size of the change */
};

/* Gives NULL unless both sessions have a record of their threads. */
int path_diff_new(const struct profile *const profiles[SIDE_COUNT], struct path_diff **out,
                  struct error *err);
void path_diff_free(struct path_diff *diff);

bool path_diff_has_finding(const struct path_diff *diff, enum side side, enum finding_kind kind);
