/* Names a futex after the global variable that holds it. Zero it to begin: its worker starts when
 * it is first needed. */
#pragma once

#include "daemon/recorder/track/process.h"

struct futex_names {
        struct worker *worker;
};

/* "work_done" or "start_work+32", valid until the next call. NULL for the heap and the stacks. */
const char *futex_names_find(struct futex_names *names, const struct process *process,
                             uint64_t address);

void futex_names_free(struct futex_names *names);
