#include "query/views/diff/run_totals.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

static bool is_of_whole_launch(const struct profile *profile)
{
        return text_equal(profile->session->row.mode, "launch") && !profile->filter->from_ns &&
               !profile->filter->until_ns;
}

uint32_t profile_count_runs(const struct profile *profile)
{
        const struct session *session = profile->session;

        if (session->runs.count <= 2 || !is_of_whole_launch(profile) ||
            measure_is_level(&profile->measure))
                return 1;

        vector_foreach(sample, &profile->samples)
                if (!session_process(session, sample->thread_id)->run_id)
                        return 1;
        return session->runs.count - 1;
}

static double known(uint64_t value)
{
        return value == NOT_MEASURED ? NAN : (double)value;
}

static double spread_mean(const struct spread *found, uint32_t runs, struct spread *out)
{
        if (!isnan(found->sum))
                *out = *found;
        return found->sum / runs;
}

static double count_of_runs(const struct profile *profile, uint32_t runs, struct spread *spread)
{
        struct spread found = { 0 };
        uint32_t seen = 0;

        vector_foreach(row, &profile->session->run_totals)
                if (row->event_id == profile->measure.event_id) {
                        spread_add(&found, known(row->total));
                        seen++;
                }
        return seen == runs ? spread_mean(&found, runs, spread) : NAN;
}

double run_totals_counted(const struct comparison *comparison, enum side side,
                          struct spread *spread)
{
        const struct profile *profile = comparison->profiles[side];
        const struct session *session = profile->session;
        const struct event_row *event = &session->events.items[profile->measure.event_id];
        bool is_time = comparison->unit == UNIT_SECONDS;
        uint32_t runs = comparison->runs[side];
        struct spread found = { 0 };

        if (comparison->is_of_shares || profile->measure.source != SOURCE_SAMPLES ||
            event->measure_id || profile->shown.weight != event->weight ||
            filter_selects(profile->filter))
                return NAN;

        if (runs > 1 && !is_time)
                return count_of_runs(profile, runs, spread);

        if (runs == 1)
                spread_add(&found, is_time ? known(session->row.cpu_time_ns) / NS_PER_S
                                           : known(event->exact_total));
        for (uint32_t id = 1; runs > 1 && id <= runs; id++)
                spread_add(&found, known(session->runs.items[id].cpu_time_ns) / NS_PER_S);
        return spread_mean(&found, runs, spread);
}

/* Format 1 has no runs. The command is its first process, with whatever that went on to exec. */
static double life_of_first_process_ns(const struct session *session)
{
        uint64_t start_ns = NOT_MEASURED, end_ns = 0;

        if (!session->row.number || session->processes.count < 2)
                return NAN;

        vector_foreach(process, &session->processes)
                if (process->id && process->pid == session->processes.items[1].pid) {
                        start_ns = MIN(start_ns, process->start_ns);
                        end_ns = MAX(end_ns, process->end_ns);
                }
        return known(end_ns) - (start_ns == NOT_MEASURED ? 0 : (double)start_ns);
}

double run_totals_elapsed(const struct profile *profile, struct spread *spread)
{
        const struct session *session = profile->session;
        uint32_t runs = profile_count_runs(profile);
        struct spread found = { 0 };

        if (!is_of_whole_launch(profile) || session->runs.count > runs + 1)
                return NAN;

        if (session->runs.count < 2)
                spread_add(&found, life_of_first_process_ns(session) / NS_PER_S);
        for (uint32_t id = 1; id < session->runs.count; id++) {
                const struct run_row *run = &session->runs.items[id];

                spread_add(&found, (known(run->end_ns) - known(run->start_ns)) / NS_PER_S);
        }
        return found.sum > 0 ? spread_mean(&found, runs, spread) : NAN;
}
