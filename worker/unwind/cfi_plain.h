/* Runs the call-frame instructions that compilers write for nearly every function, once from start
 * to end. libdw gives a row only by running them from the start again, which for a large program
 * costs more than all the rest of a recording. */
#pragma once

#include "worker/elf/frame_index.h"
#include "worker/unwind/page_rules.h"

/* Sets the rules that cfi_rule_of() would give for a function. Returns false, perhaps after setting
 * some, if the function needs more than offsets from the CFA. */
bool cfi_plain_add_rules(struct page_rules *page, const struct frame_index *index,
                         const struct frame_range *range);
