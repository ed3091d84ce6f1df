/* Where a stub goes if its thread has no counter for the call. It comes by a jump, in the middle of
 * the program's call, so every register that the stub has not saved is kept. */
#pragma once

#include <stdint.h>

#pragma GCC visibility push(hidden)

/* For RELOCATE_MISS_HANDLER. It cannot be called. */
void miss_handler_entry(void);

#pragma GCC visibility pop
