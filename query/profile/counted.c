#include "query/profile/counted.h"

bool counted_applies(const struct profile *profile)
{
        const struct filter *filter = profile->filter;
        return !filter->processes && !filter->threads && !filter_selects_groups(filter) &&
               !filter->cpus.count && !filter->until_ns;
}

const struct function_count *counted_function(const struct profile *profile, uint32_t function_id)
{
        static const struct function_count nothing = { .calls = NOT_MEASURED,
                                                       .recursive_calls = NOT_MEASURED };
        const struct counts *counts = &profile->session->counts;

        return function_id < counts->functions.count && counted_applies(profile)
                       ? &counts->functions.items[function_id]
                       : &nothing;
}

bool counted_is_listed(const struct profile *profile, uint32_t function_id)
{
        const struct function_count *count = counted_function(profile, function_id);
        const struct filter *filter = profile->filter;

        /* These two ask about a function's stacks, and without samples it has none. */
        if (filter->patterns[FILTER_FOCUS] || filter->patterns[FILTER_IGNORE])
                return false;
        return (count->calls_source || count->lines_source) &&
               !profile->hidden.items[count->location] &&
               filter_keeps_module(filter, session_module(profile->session, function_id));
}

double counted_seconds_a_call(const struct profile *profile, uint32_t function_id,
                              const struct cost *cost)
{
        const struct function_count *count = counted_function(profile, function_id);

        if (count->calls == NOT_MEASURED || count->calls == 0 ||
            !counted_fits_samples(profile, count) || cost->samples == 0)
                return NAN;
        return profile_seconds(profile, cost) / (double)count->calls;
}

const struct line_count *counted_line(const struct profile *profile, uint32_t function_id,
                                      uint32_t file_id, uint32_t line)
{
        return counted_applies(profile)
                       ? counts_find_line(&profile->session->counts, function_id, file_id, line)
                       : NULL;
}

const struct location_row *counted_call_site(const struct profile *profile,
                                             const struct edge_count *edge)
{
        const struct session *session = profile->session;
        uint32_t frame_id = session->locations.items[edge->caller_location].frame_id;
        uint32_t end = session->first_location.items[frame_id + 1];

        for (uint32_t i = profile->filter->without_inlines ? end - 1 : edge->caller_location;
             i < end; i++)
                if (!profile->hidden.items[i])
                        return &session->locations.items[i];
        return NULL;
}
