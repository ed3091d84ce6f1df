/* Rules for Go code, from the runtime's own table. Go's .debug_frame goes when a program is
 * stripped, and tells neither where the frame pointer is kept nor which functions switch stacks. */
#pragma once

#include "worker/elf/loaded_binary.h"
#include "worker/unwind/page_rules.h"

/* The canvas is set to a part of `segment`. Returns false if the binary has no table. */
bool go_rows_paint(struct canvas *canvas, const struct loaded_binary *binary,
                   const struct segment *segment);
