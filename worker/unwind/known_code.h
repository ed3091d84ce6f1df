/* Rules for code that nearly every process runs, and that the C library and the linker leave
 * without call-frame information, or describe wrongly. */
#pragma once

#include "worker/elf/loaded_binary.h"
#include "worker/unwind/page_rules.h"

/* Sets the rules of the page's selection, which must lie in `segment`. The binary's frame index
 * must be loaded. */
void known_code_add_rules(struct page_rules *page, const struct loaded_binary *binary,
                          const struct segment *segment);
