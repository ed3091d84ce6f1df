/* Which events a merge has, and what each file's samples are worth in them. */
#pragma once

#include "query/session/merge/merge_plan.h"

/* Sets the plan's `events` and `is_by_time`. Refuses files that have no measure in common. */
int merged_events_plan(struct merge_plan *plan, struct error *err);

/* The id of the merged event of this name, or 0 if it is left out. It never finds the event of CPU
 * time that a plan with `is_by_time` makes up. */
uint32_t merged_events_find(const struct merge_plan *plan, const char *name);

/* Rounds to a number that a session can hold. */
uint64_t merged_events_round(double amount);
