/* Rules for code that nearly every process runs, and that the C library and the linker leave
 * without call-frame information, or describe wrongly. */
#pragma once

#include "worker/elf/loaded_binary.h"
#include "worker/unwind/page_rules.h"

/* The canvas is set to a part of `segment`, and the binary has its frame index. */
void known_code_paint(struct canvas *canvas, const struct loaded_binary *binary,
                      const struct segment *segment);
