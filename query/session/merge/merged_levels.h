/* The levels of a session that is cut by itself. A merge may join two threads or two stacks, and
 * the rows of a level cannot be joined. So they pass through it as changes, which add up. */
#pragma once

#include "query/session/level.h"
#include "query/session/merge/loaded_file.h"

/* Appends the changes of one of a file's levels to its samples, by time. The first bring the level
 * to what it was as the range began. A fall has wrapped around, as unsigned numbers do. */
int merged_levels_load(struct loaded_file *loaded, const struct merge_plan *plan, uint32_t event_id,
                       struct error *err);

/* Writes the rows that those changes come to, once they have the merge's ids, and sets the totals
 * of the merged event. Returns 0 or -ENOMEM. */
int merged_levels_write(const struct loaded_file *loaded, uint32_t event_id,
                        struct event_row *merged, struct session_writer *writer);
