/* Finishes a walk that BPF could not, on the copy of the stack that came with the sample. */
#pragma once

#include "daemon/recorder/stacks/unwind_rows.h"

/* `sample` has STACK_CONTINUES. Puts all its user frames in `frames`, points the sample at them,
 * and gives it the end that was reached. */
void copy_walk_finish(struct unwind_rows *rows, const struct process *process,
                      struct sample *sample, uint64_t frames[UNWIND_MAX_FRAMES]);
