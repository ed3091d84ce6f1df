/* Under `-X perf`, Python calls each function through a few generated instructions, so that a perf
 * map can name it. On x86-64, Python 3.12 and the first releases of 3.13 give them no frame
 * pointer.
 */
#pragma once

#include "daemon/recorder/track/address_space.h"

/* Whether a mapping of generated code holds only trampolines of that kind. It reads the memory of
 * the process, and says no if it cannot. */
bool python_trampolines_fill(uint32_t pid, const struct mapping *mapping);
