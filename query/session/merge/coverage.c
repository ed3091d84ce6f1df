#include "query/session/merge/coverage.h"

#include "lib/base/clock.h"
#include "lib/base/numbers.h"

enum {
        MOST_GAPS_NOTED = 3,
        LIVE_DELAY_S = 3, /* a live session is up to this far behind */
};

/* A walk through the times that one input covers. */
struct coverage {
        struct merge_plan *plan;
        const char *label;
        uint64_t reached_ns; /* the end of what is covered so far, or 0 at the start */
        size_t gaps;
        uint64_t unlisted_ns; /* the length of the gaps that got no note of their own */
};

static int note_gap(struct coverage *coverage, struct time_range gap)
{
        if (time_range_length(gap) < NS_PER_S)
                return 0;
        if (coverage->gaps++ < MOST_GAPS_NOTED)
                return merge_plan_note(coverage->plan, "%s has nothing from %s", coverage->label,
                                       time_range_describe(gap).text);
        coverage->unlisted_ns += time_range_length(gap);
        return 0;
}

static int note_missing_end(const struct coverage *coverage, const char *side, uint64_t time_ns)
{
        return merge_plan_note(coverage->plan,
                               "the range is only partly covered: %s has nothing in it %s %s",
                               coverage->label, side, format_date(time_ns).text);
}

static int advance(struct coverage *coverage, struct time_range covered)
{
        uint64_t since_ns = coverage->plan->selection->range.since_ns;
        uint64_t reached_ns = coverage->reached_ns;

        coverage->reached_ns = MAX(reached_ns, covered.until_ns);
        if (reached_ns)
                return note_gap(coverage, (struct time_range){ reached_ns, covered.since_ns });
        if (since_ns && covered.since_ns >= since_ns + NS_PER_S)
                return note_missing_end(coverage, "before", covered.since_ns);
        return 0;
}

static int advance_over_file(struct coverage *coverage, const struct planned_file *file)
{
        int r;

        if (file->is_dropped) {
                r = merge_plan_note(coverage->plan,
                                    "the part of %s from %s was dropped before it could be read",
                                    coverage->label, time_range_describe(file->span).text);
                if (r < 0)
                        return r;
        }

        for (size_t i = 0; i < file->covered_count; i++) {
                r = advance(coverage, file->covered[i]);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Notes what is missing after the last time that the input covers. */
static int note_end(struct coverage *coverage, const struct planned_file *last)
{
        struct time_range range = coverage->plan->selection->range;
        uint64_t slack_ns = (session_state_is_live(last->row.state) ? LIVE_DELAY_S : 1) * NS_PER_S;
        uint64_t wanted_ns = range.until_ns;

        /* In a series, a range such as --since 10m reaches up to the present. */
        if (!wanted_ns && range.since_ns && last->row.keep_s)
                wanted_ns = clock_ns(CLOCK_REALTIME);

        if (wanted_ns >= coverage->reached_ns + slack_ns)
                return note_missing_end(coverage, "after", coverage->reached_ns);
        return note_gap(coverage, (struct time_range){ coverage->reached_ns, last->span.until_ns });
}

static int note_input(struct merge_plan *plan, uint32_t input)
{
        struct coverage coverage = { .plan = plan, .label = plan->labels.items[input] };
        const struct planned_file *last = NULL;
        int r;

        vector_foreach(file, &plan->files) {
                if (file->input != input)
                        continue;

                /* A pause at the very start is a gap too. */
                if (!last && !plan->selection->range.since_ns)
                        coverage.reached_ns = file->span.since_ns;

                r = advance_over_file(&coverage, file);
                if (r < 0)
                        return r;
                last = file;
        }
        if (!last || !coverage.reached_ns)
                return merge_plan_note(plan, "%s has nothing in this range", coverage.label);

        r = note_end(&coverage, last);
        if (r < 0)
                return r;

        if (coverage.gaps <= MOST_GAPS_NOTED)
                return 0;
        return merge_plan_note(plan, "%s has %zu more gaps, of %s in all", coverage.label,
                               coverage.gaps - MOST_GAPS_NOTED,
                               format_duration(coverage.unlisted_ns).text);
}

static int compare_starts(const void *left, const void *right)
{
        const struct time_range *a = left, *b = right;
        return COMPARE(a->since_ns, b->since_ns);
}

static int find_gaps(struct merge_plan *plan)
{
        _cleanup_vector_ VECTOR(struct time_range) covered = { 0 };
        uint64_t start_ns = plan->row.started_ns, reached_ns = start_ns, end_ns = start_ns;

        vector_foreach(file, &plan->files) {
                if (file->is_dropped)
                        continue;
                if (vector_append(&covered, file->covered, file->covered_count) < 0)
                        return -ENOMEM;
                end_ns = MAX(end_ns, file->span.until_ns);
        }
        plan->row.duration_ns = MIN(end_ns - start_ns, INT64_MAX);

        vector_sort(&covered, compare_starts);
        if (vector_push(&covered, (struct time_range){ end_ns, end_ns }) < 0)
                return -ENOMEM;
        vector_foreach(span, &covered) {
                struct gap_row gap = {
                        .start_ns = MIN(reached_ns - start_ns, INT64_MAX),
                        .end_ns = MIN(span->since_ns - start_ns, INT64_MAX),
                };

                if (span->since_ns > reached_ns && vector_push(&plan->gaps, gap) < 0)
                        return -ENOMEM;
                reached_ns = MAX(reached_ns, span->until_ns);
        }
        return 0;
}

int coverage_conclude(struct merge_plan *plan)
{
        int r = find_gaps(plan);
        if (r < 0)
                return r;

        for (uint32_t input = 0; input < plan->labels.count; input++) {
                r = note_input(plan, input);
                if (r < 0)
                        return r;
        }
        return 0;
}
