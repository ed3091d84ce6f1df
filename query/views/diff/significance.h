/* Which changes of a diff are more than noise, and how large a change has to be for that. */
#pragma once

#include "query/views/diff/diff.h"

/* The row is one of the diff's, its total or its wall time, and has its amounts and spreads. */
bool row_is_significant(const struct diff *diff, const struct diff_row *row);

/* Whether its amounts have no sampling noise. */
bool row_is_exact(const struct diff *diff, const struct diff_row *row);

/* The change that a significant row is known to have. It is that of the mean, unless a slow run
 * leaves the mean in doubt; it is then that of the fastest run. 0 for any other row. */
double row_sure_change(const struct diff *diff, const struct diff_row *row);

/* Whether the samples alone would show the change of the total, whatever the counters measured. */
bool total_is_beyond_sampling_noise(const struct diff *diff);

/* The least growth of the row that would be significant, as a percentage of the earlier total, or
 * of the earlier wall time. NAN if that is 0. */
double row_resolution_pct(const struct diff *diff, const struct diff_row *row);

/* What keeps a resolution from being finer. */
enum resolution_limit {
        LIMITED_BY_SAMPLES,
        LIMITED_BY_HEAP_SAMPLES,
        LIMITED_BY_PAGE_SAMPLES,
        LIMITED_BY_RUNS,             /* their spread */
        LIMITED_BY_RUNS_AND_SAMPLES, /* either */
        LIMITED_BY_LENGTH,           /* it comes to the few milliseconds that any run varies by */
        LIMITED_BY_ONE_RUN,          /* of which a time of threads must change by a tenth */
        LIMITED_BY_LEAST_SHARE,      /* nothing under 1% is significant */
};

/* For the total or the wall time, and its resolution. */
enum resolution_limit resolution_find_limit(const struct diff *diff, const struct diff_row *row,
                                            double resolution_pct);
