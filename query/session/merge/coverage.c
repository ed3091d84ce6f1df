#include "query/session/merge/coverage.h"

#include "lib/base/clock.h"
#include "lib/base/numbers.h"

enum {
        MOST_GAPS_NOTED = 3,
        LIVE_DELAY_S = 3, /* a live session is up to this far behind */
};

/* A walk through the times that one input covers. */
struct survey {
        struct merge_plan *plan;
        const char *label;
        uint64_t reached_ns; /* 0 before the first */
        size_t gaps;
        uint64_t unlisted_ns;
};

static int note_gap(struct survey *survey, struct time_range gap)
{
        if (time_range_length(gap) < NS_PER_S)
                return 0;
        if (survey->gaps++ < MOST_GAPS_NOTED)
                return merge_plan_note(survey->plan, "%s has nothing from %s", survey->label,
                                       time_range_describe(gap).text);
        survey->unlisted_ns += time_range_length(gap);
        return 0;
}

static int note_missing_end(const struct survey *survey, const char *side, uint64_t time_ns)
{
        return merge_plan_note(survey->plan,
                               "the range is only partly covered: %s has nothing in it %s %s",
                               survey->label, side, format_date(time_ns).text);
}

static int advance(struct survey *survey, struct time_range covered)
{
        uint64_t since_ns = survey->plan->selection->range.since_ns,
                 reached_ns = survey->reached_ns;

        survey->reached_ns = MAX(reached_ns, covered.until_ns);
        if (reached_ns)
                return note_gap(survey, (struct time_range){ reached_ns, covered.since_ns });
        return since_ns && covered.since_ns >= since_ns + NS_PER_S
                       ? note_missing_end(survey, "before", covered.since_ns)
                       : 0;
}

static int note_input(struct merge_plan *plan, uint32_t input)
{
        struct survey survey = { plan, plan->labels.items[input] };
        const struct planned_file *last = NULL;
        int r = 0;

        vector_foreach(file, &plan->files) {
                if (file->input != input)
                        continue;

                /* A pause at the very start is a gap too. */
                if (!last && !plan->selection->range.since_ns)
                        survey.reached_ns = file->span.since_ns;
                if (r == 0 && file->is_dropped)
                        r = merge_plan_note(
                                plan, "the part of %s from %s was dropped before it could be read",
                                survey.label, time_range_describe(file->span).text);
                for (size_t i = 0; i < file->covered_count && r == 0; i++)
                        r = advance(&survey, file->covered[i]);
                last = file;
        }
        if (r < 0 || !last || !survey.reached_ns)
                return r ?: merge_plan_note(plan, "%s has nothing in this range", survey.label);

        /* The last ten minutes of a series reach up to now. */
        struct time_range range = plan->selection->range;
        uint64_t wanted_ns = range.until_ns
                                     ?: range.since_ns && last->row.keep_s
                                        ? clock_ns(CLOCK_REALTIME)
                                        : 0,
                 slack_ns = (session_state_is_live(last->row.state) ? LIVE_DELAY_S : 1) * NS_PER_S;
        r = wanted_ns >= survey.reached_ns + slack_ns
                    ? note_missing_end(&survey, "after", survey.reached_ns)
                    : note_gap(&survey,
                               (struct time_range){ survey.reached_ns, last->span.until_ns });

        if (r == 0 && survey.gaps > MOST_GAPS_NOTED)
                r = merge_plan_note(plan, "%s has %zu more gaps, of %s in all", survey.label,
                                    survey.gaps - MOST_GAPS_NOTED,
                                    format_duration(survey.unlisted_ns).text);
        return r;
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
                struct gap_row gap = { 0, MIN(reached_ns - start_ns, INT64_MAX),
                                       MIN(span->since_ns - start_ns, INT64_MAX) };

                if (span->since_ns > reached_ns && vector_push(&plan->gaps, gap) < 0)
                        return -ENOMEM;
                reached_ns = MAX(reached_ns, span->until_ns);
        }
        return 0;
}

int coverage_conclude(struct merge_plan *plan)
{
        int r = find_gaps(plan);

        for (uint32_t input = 0; input < plan->labels.count && r == 0; input++)
                r = note_input(plan, input);
        return r;
}
