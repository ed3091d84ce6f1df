/* Who descends from whom, as /proc says at this moment. */
#pragma once

#include "lib/base/vector.h"

struct lineage {
        uint32_t parent_pid; /* 0 if it has none in our namespace */
        uint64_t started_ns; /* since 1970, rounded down to a tick */
        bool has_exited;     /* and its parent has yet to wait for it */
};

int process_read_lineage(uint32_t pid, struct lineage *out);

/* Appends the running descendants of `roots` that are not roots themselves. The caller's own
 * process is never among them. */
int process_list_descendants(const u32_vector *roots, u32_vector *out);
