#include "query/session/merge/merged_samples.h"

#include <assert.h>
#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "query/session/merge/merged_events.h"
#include "query/session/merge/merged_levels.h"

enum {
        MOST_TIMED_SAMPLES = 2000000,
        MOST_STEPS = 300, /* where there are more samples than that */
        TIME_SUM_STEP_MS = 100,
};

/* One of a file's events. */
struct file_event {
        uint32_t merged_id; /* or 0 */
        uint64_t samples;   /* of those in the range */
        uint64_t weight;
};

void merged_samples_begin(struct merged_samples *samples, struct merge_plan *plan,
                          struct row_pool *pool, struct session_writer *writer)
{
        enum merge_needs needs = plan->selection->needs;
        uint64_t length_ns = 0;

        *samples = (struct merged_samples){ .plan = plan, .pool = pool, .writer = writer };

        vector_foreach(file, &plan->files)
                length_ns = MAX(length_ns, file->span.until_ns - plan->row.started_ns);

        samples->grain.boundaries_ns = plan->selection->boundaries_ns;
        if (!(needs & (NEEDS_TIMES | NEEDS_DATABASE)))
                samples->grain.step_ns = UINT64_MAX;
        if (!(needs & NEEDS_TIMES) || needs & NEEDS_DATABASE ||
            plan->samples <= MOST_TIMED_SAMPLES || length_ns <= MOST_STEPS * NS_PER_S)
                return;

        plan->row.bucket_ns = samples->grain.step_ns = time_step_from(length_ns / MOST_STEPS);
        samples->grain.phase_ns = plan->row.started_ns % samples->grain.step_ns;
}

/* Adds a sample to the row that has its rounded time, its thread, CPU, event and node. */
static int add_to_sum(struct merged_samples *samples, struct sample_row sample)
{
        sample.time_ns = time_grain_round(&samples->grain, sample.time_ns);
        if (!(samples->plan->selection->needs & NEEDS_CPUS))
                sample.cpu = 0;

        uint64_t context[] = { sample.time_ns, hashmap_pair(sample.thread_id, sample.cpu),
                               sample.event_id };
        uint32_t index;
        if (interner_add(&samples->contexts, context, sizeof(context), &index) < 0)
                return -ENOMEM;

        uint64_t key = hashmap_pair(index, sample.node_id);
        uint64_t position = hashmap_get(&samples->positions, key);
        if (!position) {
                position = row_pool_add(samples->pool, TABLE_SAMPLES, &sample);
                return position ? hashmap_put(&samples->positions, key, position) : -ENOMEM;
        }

        struct sample_row *sum = row_pool_row(samples->pool, TABLE_SAMPLES, sample_row, position);
        sum->count += sample.count;
        sum->weight += sample.weight;
        return 0;
}

static int add_sample(struct merged_samples *samples, struct sample_row sample)
{
        assert(sample.event_id > 0 && sample.event_id < samples->plan->events.count);

        struct event_row *event = &samples->plan->events.items[sample.event_id];
        event->samples += sample.count;
        event->weight += sample.weight;
        if (samples->plan->skips_stacks)
                return 0;
        if (samples->writer) {
                session_writer_put(samples->writer, TABLE_SAMPLES, &sample);
                return 0;
        }
        if (!samples->grain.step_ns)
                return row_pool_add(samples->pool, TABLE_SAMPLES, &sample) ? 0 : -ENOMEM;

        return add_to_sum(samples, sample);
}

/* Only the first event has sums by time. `scale` turns the file's weights into the merge's. */
static int add_time_sum(struct merged_samples *samples, struct time_sum_row sum, double scale)
{
        if (sum.event_id != 1)
                return 0;

        sum.weight = merged_events_round((double)sum.weight * scale);

        uint64_t step =
                (samples->plan->row.started_ns + sum.time_ns) / (TIME_SUM_STEP_MS * NS_PER_MS);
        uint64_t position = hashmap_get(&samples->time_sums, step);

        if (!position) {
                position = row_pool_add(samples->pool, TABLE_TIME_SUMS, &sum);
                return position ? hashmap_put(&samples->time_sums, step, position) : -ENOMEM;
        }

        struct time_sum_row *total =
                row_pool_row(samples->pool, TABLE_TIME_SUMS, time_sum_row, position);
        total->count += sum.count;
        total->weight += sum.weight;
        return 0;
}

static int add_time_sums(struct merged_samples *samples, const struct loaded_file *loaded,
                         double scale)
{
        vector_foreach(sum, &loaded->time_sums) {
                int r = add_time_sum(samples, *sum, scale);
                if (r < 0)
                        return r;
        }
        if (loaded->is_summed)
                return 0;

        vector_foreach(sample, &loaded->samples) {
                struct time_sum_row sum = {
                        .time_ns = sample->time_ns,
                        .event_id = sample->event_id,
                        .count = sample->count,
                        .weight = sample->weight,
                };

                int r = add_time_sum(samples, sum, scale);
                if (r < 0)
                        return r;
        }
        return 0;
}

static double fraction(uint64_t part, uint64_t whole, double otherwise)
{
        return whole ? (double)part / (double)whole : otherwise;
}

/* Lost samples have no times, so a file that the range cuts gives `share` of them. */
static void add_event_totals(const struct merged_samples *samples, struct event_row *total,
                             const struct event_row *event, bool is_whole, double share)
{
        total->lost += merged_events_round((double)event->lost * share);
        total->lost_frees += event->lost_frees;
        total->mean_sampled += event->mean_sampled;
        total->mean_by_kernel += event->mean_by_kernel;
        if (samples->file_count == 0)
                total->period = event->period;
        else if (total->period != event->period)
                total->period = NOT_MEASURED;

        if (!is_whole || event->exact_total == NOT_MEASURED)
                total->exact_total = NOT_MEASURED;
        else if (total->exact_total != NOT_MEASURED)
                total->exact_total += event->exact_total;
}

static void add_cpu_time(struct merged_samples *samples, const struct session_row *row,
                         double share)
{
        samples->cpu_time_ns +=
                row->cpu_time_ns == NOT_MEASURED ? NAN : (double)row->cpu_time_ns * share;
        samples->file_count++;
}

static void add_totals(struct merged_samples *samples, const struct loaded_file *loaded,
                       const struct file_event *file_events)
{
        const struct session *session = loaded->session;
        struct event_row *totals = samples->plan->events.items;
        bool is_whole = loaded->is_whole;
        double of_time = fraction(loaded->span.until_ns - loaded->span.since_ns,
                                  session->row.duration_ns, 1);

        for (size_t id = 1; id < session->events.count; id++) {
                struct event_row event = session->events.items[id];
                uint32_t merged_id = file_events[id].merged_id;
                double share = is_whole || event_is_level(session, id)
                                       ? 1
                                       : fraction(file_events[id].samples, event.samples, of_time);

                if (merged_id)
                        add_event_totals(samples, &totals[merged_id], &event, is_whole, share);
                if (id > 1 || !samples->plan->is_by_time)
                        continue;

                /* The file's first event also counts towards the merged CPU time. */
                if (!text_equal(event.name, totals[1].name))
                        event.period = event.exact_total = NOT_MEASURED;
                add_event_totals(samples, &totals[1], &event, is_whole, share);
        }

        double of_weight =
                fraction(file_events[1].weight, session->events.items[1].weight, of_time);
        add_cpu_time(samples, &session->row, is_whole ? 1 : of_weight);
}

/* In a merge by time, a sample of the file's first event is added twice: as CPU time, and under its
 * own event if every file has that. */
static int add_file_sample(struct merged_samples *samples, struct sample_row sample,
                           struct file_event *event, double scale)
{
        event->samples += sample.count;
        event->weight += sample.weight;

        if (samples->plan->is_by_time && sample.event_id == 1) {
                struct sample_row timed = sample;

                timed.weight = merged_events_round((double)sample.weight * scale);
                int r = add_sample(samples, timed);
                if (r < 0)
                        return r;
        }

        sample.event_id = event->merged_id;
        return sample.event_id ? add_sample(samples, sample) : 0;
}

int merged_samples_add(struct merged_samples *samples, const struct loaded_file *loaded)
{
        const struct session *session = loaded->session;
        const struct merge_plan *plan = samples->plan;
        _cleanup_free_ struct file_event *file_events =
                calloc(session->events.count, sizeof(*file_events));
        if (!file_events)
                return -ENOMEM;

        for (size_t id = 1; id < session->events.count; id++)
                file_events[id].merged_id =
                        merged_events_find(plan, session->events.items[id].name);

        double scale = 1;
        if (plan->is_by_time)
                scale = event_seconds_per_weight(&session->row, &session->events.items[1]) *
                        NS_PER_S;

        if (plan->selection->needs & NEEDS_TIME_SUMS) {
                int r = add_time_sums(samples, loaded, scale);
                if (r < 0)
                        return r;
        }

        vector_foreach(sample, &loaded->samples) {
                if (event_is_level(session, sample->event_id))
                        continue;

                int r = add_file_sample(samples, *sample, &file_events[sample->event_id], scale);
                if (r < 0)
                        return r;
        }

        for (uint32_t id = 1; plan->keeps_levels && id < session->events.count; id++)
                if (event_is_level(session, id) && file_events[id].merged_id &&
                    merged_levels_write(loaded, id, &plan->events.items[file_events[id].merged_id],
                                        samples->writer) < 0)
                        return -ENOMEM;

        add_totals(samples, loaded, file_events);
        return 0;
}

void merged_samples_add_totals(struct merged_samples *samples, const struct planned_file *file)
{
        struct event_row *total = &samples->plan->events.items[1];

        total->samples += file->events[1].samples;
        total->weight += file->events[1].weight;
        add_event_totals(samples, total, &file->events[1], /* is_whole= */ true, /* share= */ 1);
        add_cpu_time(samples, &file->row, /* share= */ 1);
}

void merged_samples_conclude(struct merged_samples *samples)
{
        struct merge_plan *plan = samples->plan;
        const struct event_row *first = &plan->events.items[1];

        /* Readers divide the CPU time among all samples, lost ones included. Weights are
         * nanoseconds already, so it is set to the value at which that division leaves them
         * unchanged. */
        if (plan->is_by_time && first->samples)
                samples->cpu_time_ns =
                        (double)first->weight * (1 + fraction(first->lost, first->samples, 0));
        plan->row.cpu_time_ns = isnan(samples->cpu_time_ns)
                                        ? NOT_MEASURED
                                        : merged_events_round(samples->cpu_time_ns);
}

void merged_samples_free(struct merged_samples *samples)
{
        interner_free(&samples->contexts);
        hashmap_free(&samples->positions);
        hashmap_free(&samples->time_sums);
}
