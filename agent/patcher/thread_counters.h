/* Gives each thread its own counters, in memory that the recorder shares. A stub finds them through
 * its thread's buckets. Those are private, and a fork empties them, so a child takes counters of
 * its own without being told that it is one. Nothing here takes a lock. */
#pragma once

#include <stdbool.h>

#include "lib/agent/patch_abi.h"

#pragma GCC visibility push(hidden)

/* Comes before the first stub that counts is put in place. It may be called again. */
bool thread_counters_prepare(int link);

/* For RELOCATE_BUCKETS. */
int32_t thread_counters_buckets_offset(void);

/* Counts a call for which this thread has no counter yet. */
void thread_counters_add(uint32_t function, uintptr_t return_address);

/* After a library has been loaded where another may have been: keeps stubs from finding the
 * counters whose return addresses now mean other code. */
void thread_counters_retire_stale(void);

#pragma GCC visibility pop
