#include "query/views/threads/cpu_waits.h"

#include "lib/base/clock.h"
#include "query/views/threads/concurrency.h"

/* A task that has a CPU keeps it for longer than this, and an idle CPU wakes up sooner. */
#define LONGEST_BRIEF_NS (NS_PER_MS / 2)

struct cpu_sample {
        uint64_t time_ns;
        uint64_t weight;
        uint32_t tid;
        uint32_t cpu;
};

struct finder {
        const struct timeline *timeline;
        VECTOR(span_vector) throttled;     /* by process: in order, and without overlaps */
        VECTOR(struct cpu_sample) samples; /* of all threads, whatever the filters; in order */
        struct hashmap cpus;               /* by TID: where it runs next, plus one */
};

static void finder_free(struct finder *finder)
{
        vector_foreach(spans, &finder->throttled)
                vector_free(spans);
        vector_free(&finder->throttled);
        vector_free(&finder->samples);
        hashmap_free(&finder->cpus);
}

static void join_overlaps(span_vector *spans)
{
        size_t kept = 0;

        vector_sort(spans, span_compare);
        vector_foreach(span, spans)
                if (kept && span->from_ns <= spans->items[kept - 1].until_ns)
                        spans->items[kept - 1].until_ns =
                                MAX(spans->items[kept - 1].until_ns, span->until_ns);
                else
                        spans->items[kept++] = *span;
        spans->count = kept;
}

/* A thread learns of the quota as it leaves its CPU or is woken. One that is queued by then is held
 * just as well, so what any thread of a process has learnt goes for all of them. */
static int find_throttling(struct finder *finder, struct cpu_waits *out)
{
        const struct timeline *timeline = finder->timeline;

        if (vector_extend_to(&finder->throttled, timeline->profile->session->processes.count) < 0)
                return -ENOMEM;

        vector_foreach(track, &timeline->tracks)
                vector_foreach(wait, &track->waits)
                        if (wait->is_throttled == NOT_MEASURED)
                                out->may_be_quota = true;
                        else if (wait->is_throttled &&
                                 vector_push(&finder->throttled.items[track->process->id],
                                             wait_runnable(wait)) < 0)
                                return -ENOMEM;

        vector_foreach(spans, &finder->throttled)
                join_overlaps(spans);
        return 0;
}

static uint64_t overlap_ns(const span_vector *spans, struct span span)
{
        uint64_t ns = 0;

        for (size_t i = vector_count_up_to(spans, until_ns, span.from_ns);
             i < spans->count && spans->items[i].from_ns < span.until_ns; i++)
                ns += span_ns(span_within(spans->items[i], span));
        return ns;
}

static int take_sample(void *context, const void *row)
{
        struct finder *finder = context;
        const struct profile *profile = finder->timeline->profile;
        const struct sample_row *sample = row;
        struct cpu_sample kept = { .time_ns = sample->time_ns,
                                   .weight = sample->weight,
                                   .tid = profile->session->threads.items[sample->thread_id].tid,
                                   .cpu = sample->cpu };

        if (sample->event_id != profile->measure.event_id)
                return 0;

        /* This stands for a thread's CPU after its last sample. */
        if (hashmap_put(&finder->cpus, kept.tid, (uint64_t)kept.cpu + 1) < 0)
                return -ENOMEM;
        return vector_push(&finder->samples, kept);
}

static int compare_samples(const void *left, const void *right)
{
        return COMPARE(((const struct cpu_sample *)left)->time_ns,
                       ((const struct cpu_sample *)right)->time_ns);
}

/* The weight of the target's samples on the CPUs that the path was waiting for. A thread waits for
 * the CPU that it is next seen on, so this goes back in time. For one that is never seen, any CPU
 * counts. */
static double weigh_own_threads(struct finder *finder, const struct critical_path *path)
{
        size_t remaining = path->segments.count;
        double weight = 0;

        vector_sort(&finder->samples, compare_samples);
        for (size_t i = finder->samples.count; i > 0; i--) {
                const struct cpu_sample *sample = &finder->samples.items[i - 1];

                while (remaining &&
                       path->segments.items[remaining - 1].span.from_ns > sample->time_ns)
                        remaining--;
                if (!remaining)
                        break;

                const struct path_segment *segment = &path->segments.items[remaining - 1];
                uint32_t tid = finder->timeline->tracks.items[segment->track_id].thread->tid;
                uint64_t awaited = hashmap_get(&finder->cpus, tid), cpu = (uint64_t)sample->cpu + 1;

                if (segment->state == STATE_RUNNABLE && sample->time_ns < segment->span.until_ns &&
                    span_ns(segment->span) > LONGEST_BRIEF_NS && (!awaited || awaited == cpu))
                        weight += (double)sample->weight;
                (void)hashmap_put(&finder->cpus, sample->tid, cpu); /* it only replaces */
        }
        return weight;
}

int cpu_waits_find(const struct timeline *timeline, const struct critical_path *path,
                   struct cpu_waits *out, struct error *err)
{
        const struct profile *profile = timeline->profile;
        _cleanup_(finder_free) struct finder finder = { .timeline = timeline };
        uint64_t queued_ns = 0;

        *out = (struct cpu_waits){ 0 };
        int r = find_throttling(&finder, out);
        if (r < 0)
                return r;

        vector_foreach(segment, &path->segments) {
                if (segment->state != STATE_RUNNABLE)
                        continue;

                uint32_t process_id = timeline->tracks.items[segment->track_id].process->id;
                uint64_t ns = span_ns(segment->span);
                uint64_t throttled_ns =
                        overlap_ns(&finder.throttled.items[process_id], segment->span);

                out->throttled_ns += throttled_ns;
                if (ns > LONGEST_BRIEF_NS)
                        queued_ns += ns - throttled_ns;
                else
                        out->brief_ns += ns - throttled_ns;
        }
        if (queued_ns == 0)
                return 0;

        r = session_reader_scan(profile->session->reader, TABLE_SAMPLES, take_sample, &finder, err);
        if (r < 0)
                return r;

        double own_s = weigh_own_threads(&finder, path) * profile->measure.seconds_per_weight;
        out->own_ns = own_s > 0 ? (uint64_t)fmin(own_s * NS_PER_S, (double)queued_ns) : 0;
        out->own_ns = MIN(out->own_ns, queued_ns);
        out->other_work_ns = queued_ns - out->own_ns;
        return 0;
}
