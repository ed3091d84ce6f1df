/* What was measured of a whole profile, and of each run of its command. */
#pragma once

#include "query/views/diff/comparison.h"
#include "query/views/diff/spread.h"

/* How many runs of a command the profile consists of. It is 1 unless each of its samples belongs to
 * one of several whole runs. */
uint32_t profile_count_runs(const struct profile *profile);

/* Each of these gives the mean of a run, and adds each run to `spread`, which starts zeroed. If the
 * total is not known, they give NAN and leave `spread` alone. */

/* The counters' total in the comparison's unit. They know nothing of filters. */
double run_totals_counted(const struct comparison *comparison, enum side side,
                          struct spread *spread);

/* The seconds from the start of a launched command to its end. */
double run_totals_elapsed(const struct profile *profile, struct spread *spread);
