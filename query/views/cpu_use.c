#include "query/views/cpu_use.h"

#include <assert.h>

#include "lib/base/clock.h"

enum {
        MOST_STEPS = 1500,
        FEWEST_PERIODS = 16, /* of sampling, in a step */
        LONGEST_BY_OFFSET_S = 600,
};

struct builder {
        struct cpu_use *use;
        const struct profile *profile;
        bool has_sums;
};

static void add_weight(const struct builder *builder, uint64_t time_ns, uint32_t event_id,
                       uint64_t weight)
{
        struct cpu_use *use = builder->use;
        uint64_t wall_ns = MAX(builder->profile->session->row.started_ns + time_ns, use->start_ns);

        if (event_id != builder->profile->measure.event_id)
                return;

        size_t step = MIN((wall_ns - use->start_ns) / use->step_ns, use->steps.count - 1);
        use->steps.items[step].busy_s +=
                (double)weight * builder->profile->measure.seconds_per_weight;
}

static int take_time_sum(void *context, const void *row)
{
        struct builder *builder = context;
        const struct time_sum_row *sum = row;

        builder->has_sums = true;
        add_weight(builder, sum->time_ns, sum->event_id, sum->weight);
        return 0;
}

static void add_covered(struct cpu_use *use, struct time_range span, struct time_range within)
{
        uint64_t until_ns = MIN(span.until_ns, within.until_ns);

        for (uint64_t time_ns = MAX(span.since_ns, within.since_ns); time_ns < until_ns;) {
                uint64_t offset_ns = time_ns - use->start_ns;
                uint64_t ns = MIN(use->step_ns - offset_ns % use->step_ns, until_ns - time_ns);

                use->steps.items[offset_ns / use->step_ns].covered_s += (double)ns / NS_PER_S;
                time_ns += ns;
        }
}

double cpu_use_mean(const struct cpu_use *use, size_t first, size_t end)
{
        struct cpu_step sum = { 0 };

        for (size_t i = first; i < MIN(end, use->steps.count); i++) {
                sum.busy_s += use->steps.items[i].busy_s;
                sum.covered_s += use->steps.items[i].covered_s;
        }
        return sum.covered_s > 0 ? sum.busy_s / sum.covered_s : NAN;
}

double cpu_use_at(const struct cpu_use *use, size_t step)
{
        return use->steps.items[step].covered_s * 2 >= (double)use->step_ns / NS_PER_S
                       ? cpu_use_mean(use, step, step + 1)
                       : NAN;
}

static void find_peak(struct cpu_use *use)
{
        size_t first = 0, end = use->steps.count;
        double highest = 0;

        for (size_t i = 0; i < use->steps.count; i++)
                if (cpu_use_at(use, i) > highest) {
                        highest = cpu_use_at(use, i);
                        first = i;
                        end = i + 1;
                }

        use->mean_cpus = cpu_use_mean(use, 0, use->steps.count);
        double high = MIN((highest + use->mean_cpus) / 2, 0.9 * highest);
        while (first > 0 && cpu_use_at(use, first - 1) >= high)
                first--;
        while (end < use->steps.count && cpu_use_at(use, end) >= high)
                end++;

        use->peak = (struct time_range){ use->start_ns + first * use->step_ns,
                                         use->start_ns + end * use->step_ns };
        use->peak_cpus = cpu_use_mean(use, first, end);
}

int cpu_use_build(const struct profile *profile, struct cpu_use *use, struct error *err)
{
        const struct session *session = profile->session;
        const struct session_row *row = &session->row;
        struct time_range span = profile_span(profile);
        struct builder builder = { .use = use, .profile = profile };

        assert(use->steps.count == 0);

        if (!profile->shown.samples || !profile->measure.rate || span.until_ns == span.since_ns)
                return 0;

        use->is_by_clock = session->origin.inputs || profile->filter->is_by_clock || row->keep_s ||
                           row->duration_ns > LONGEST_BY_OFFSET_S * NS_PER_S;
        uint64_t shortest_ns =
                use->is_by_clock ? NS_PER_S : FEWEST_PERIODS * NS_PER_S / MAX(row->frequency, 1);
        use->step_ns = time_step_from(MAX(MAX(shortest_ns, row->bucket_ns),
                                          (span.until_ns - span.since_ns) / MOST_STEPS));
        use->start_ns = span.since_ns -
                        (span.since_ns - (use->is_by_clock ? 0 : row->started_ns)) % use->step_ns;
        size_t step_count = (span.until_ns - 1 - use->start_ns) / use->step_ns + 1;
        if (vector_extend_to(&use->steps, step_count) < 0)
                return error_no_memory(err);

        vector_foreach(covered, &session->covered)
                add_covered(use, *covered, span);

        if (session->origin.inputs) {
                int r = session_reader_scan(session->reader, TABLE_TIME_SUMS, take_time_sum,
                                            &builder, err);
                if (r < 0)
                        return r;
        }
        if (!builder.has_sums)
                vector_foreach(sample, &profile->samples)
                        add_weight(&builder, sample->time_ns, sample->event_id, sample->weight);
        find_peak(use);
        return 0;
}

void cpu_use_free(struct cpu_use *use)
{
        vector_free(&use->steps);
}
