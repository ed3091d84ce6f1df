/* Names generated code from a perf map: lines of "START SIZE name", in hexadecimal. Runtimes reuse
 * their memory, so of two entries for one address the later wins. */
#pragma once

#include "lib/base/cursor.h"
#include "lib/base/vector.h"

/* Appends the body of a WORKER_NAMES reply for `addresses`. Malformed lines are passed over. */
int perf_map_names(const char *map, size_t size, struct cursor *addresses, byte_vector *reply);
