/* Names the variables that threads wait on. Zero it to begin; its worker starts when first needed.
 */
#pragma once

#include "daemon/recorder/track/process.h"

struct variables {
        struct worker *worker;
};

/* "work_done" or "start_work+32", valid until the next call. NULL for the heap and the stacks. */
const char *variables_name(struct variables *variables, const struct process *process,
                           uint64_t address);

void variables_free(struct variables *variables);
