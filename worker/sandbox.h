#pragma once

#include "lib/base/error.h"

/* Gives up every privilege for good: root becomes nobody, memory is capped, and all that is left of
 * the system calls is reading descriptors that the caller hands over, and answering. */
int sandbox_enter(struct error *err);
