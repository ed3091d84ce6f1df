/* The counts that go with a profile. A filter by process, thread, CPU or time leaves none, since
 * they cannot be split so. Whatever was not counted is NOT_MEASURED, NAN or NULL. */
#pragma once

#include "query/profile/profile.h"

bool counted_applies(const struct profile *profile);

/* Whether views list the function for its counts, even if it has no samples. */
bool counted_is_listed(const struct profile *profile, uint32_t function_id);

/* Never NULL. */
const struct function_count *counted_function(const struct profile *profile, uint32_t function_id);

static inline bool counted_is_lower_bound(const struct function_count *count)
{
        return count->is_partial || count->omits_inlined;
}

/* Whether the counted calls are the same calls that were sampled: no fewer, and no more. */
static inline bool counted_fits_samples(const struct profile *profile,
                                        const struct function_count *count)
{
        return !counted_is_lower_bound(count) && !count->exceeds_samples &&
               profile->shown.samples >= profile->trust.samples;
}

/* The seconds of `cost` divided by the function's calls. NAN unless counted_fits_samples(). */
double counted_seconds_a_call(const struct profile *profile, uint32_t function_id,
                              const struct cost *cost);

const struct line_count *counted_line(const struct profile *profile, uint32_t function_id,
                                      uint32_t file_id, uint32_t line);

/* Where a counted call was made: in an inlined function, unless the filter leaves that out. NULL if
 * it hides the caller altogether. */
const struct location_row *counted_call_site(const struct profile *profile,
                                             const struct edge_count *edge);
