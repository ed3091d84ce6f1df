/* Rules for Go code, from the runtime's own table. Go's .debug_frame goes when a program is
 * stripped, and tells neither where the frame pointer is kept nor which functions switch stacks. */
#pragma once

#include "worker/elf/loaded_binary.h"
#include "worker/unwind/page_rules.h"

/* Sets the rules of the page's selection, which must lie in `segment`. Returns false if the binary
 * has no table. */
bool go_rows_add_rules(struct page_rules *page, const struct loaded_binary *binary,
                       const struct segment *segment);
