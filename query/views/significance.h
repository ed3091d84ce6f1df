/* Which changes of a diff are more than noise, and how large a change has to be for that. */
#pragma once

#include "query/views/diff.h"

/* The row is one of the diff's, its total or its wall time, and has its amounts and spreads. */
bool row_is_significant(const struct diff *diff, const struct diff_row *row);

/* The least growth of the row that would be significant, as a percentage of the earlier total, or
 * of the earlier wall time. NAN if that is 0. */
double row_resolution_pct(const struct diff *diff, const struct diff_row *row);
