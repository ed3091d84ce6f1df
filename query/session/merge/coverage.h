/* What a merge covers and what it lacks, which is known only when its files have been read. */
#pragma once

#include "query/session/merge/merge_plan.h"

/* Sets the plan's duration and gaps, and notes what each input lacks. Returns 0 or -ENOMEM. */
int coverage_conclude(struct merge_plan *plan);
