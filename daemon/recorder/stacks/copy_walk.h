/* Finishes a walk that BPF could not, on the copy of the stack that came with the sample. */
#pragma once

#include "daemon/recorder/stacks/unwind_rows.h"

struct walked_frames {
        uint64_t addresses[UNWIND_MAX_FRAMES];
        uint64_t stack_pointers[UNWIND_MAX_FRAMES];
};

/* `sample` has STACK_CONTINUES. Puts all its user frames in `out`, points the sample at them, and
 * gives it the end that was reached. */
void copy_walk_finish(struct unwind_rows *rows, const struct process *process,
                      struct sample *sample, struct walked_frames *out);
