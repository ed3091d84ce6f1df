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

/* The samples of one CPU, or of one thread, in order. */
struct mark {
        uint64_t time_ns;
        uint64_t value; /* of a CPU: the weight up to and with this sample. Of a thread: its CPU */
};

typedef VECTOR(struct mark) mark_vector;

struct mark_index {
        struct hashmap positions; /* by CPU or by TID */
        VECTOR(mark_vector) lists;
};

struct finder {
        const struct timeline *timeline;
        VECTOR(span_vector) throttled; /* by process: in order, and without overlaps */
        bool may_be_quota;

        /* These are of all threads, whatever the filters, and are read only if they are needed. */
        bool has_samples;
        VECTOR(struct cpu_sample) samples;
        struct mark_index by_cpu;
        struct mark_index by_tid;
};

static void mark_index_free(struct mark_index *index)
{
        hashmap_free(&index->positions);
        vector_foreach(marks, &index->lists)
                vector_free(marks);
        vector_free(&index->lists);
}

static void finder_free(struct finder *finder)
{
        vector_foreach(spans, &finder->throttled)
                vector_free(spans);
        vector_free(&finder->throttled);
        vector_free(&finder->samples);
        mark_index_free(&finder->by_cpu);
        mark_index_free(&finder->by_tid);
}

/* NULL if the key has none. */
static const mark_vector *find_marks(const struct mark_index *index, uint32_t key)
{
        size_t position = hashmap_get(&index->positions, key);

        return position ? &index->lists.items[position - 1] : NULL;
}

static int add_mark(struct mark_index *index, uint32_t key, uint64_t time_ns, uint64_t value)
{
        size_t position = hashmap_get(&index->positions, key) ?: index->lists.count + 1;

        if (vector_extend_to(&index->lists, position) < 0 ||
            hashmap_put(&index->positions, key, position) < 0)
                return -ENOMEM;
        return vector_push(&index->lists.items[position - 1],
                           (struct mark){ .time_ns = time_ns, .value = value });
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
static int find_throttling(struct finder *finder)
{
        const struct timeline *timeline = finder->timeline;

        if (vector_extend_to(&finder->throttled, timeline->profile->session->processes.count) < 0)
                return -ENOMEM;

        vector_foreach(track, &timeline->tracks)
                vector_foreach(wait, &track->waits)
                        if (wait->is_throttled == NOT_MEASURED)
                                finder->may_be_quota = true;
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

        return sample->event_id == profile->measure.event_id ? vector_push(&finder->samples, kept)
                                                             : 0;
}

static int compare_samples(const void *left, const void *right)
{
        return COMPARE(((const struct cpu_sample *)left)->time_ns,
                       ((const struct cpu_sample *)right)->time_ns);
}

static int read_samples(struct finder *finder, struct error *err)
{
        const struct session *session = finder->timeline->profile->session;
        if (finder->has_samples)
                return 0;

        int r = session_reader_scan(session->reader, TABLE_SAMPLES, take_sample, finder, err);
        if (r < 0)
                return r;

        vector_sort(&finder->samples, compare_samples);
        vector_foreach(sample, &finder->samples) {
                const mark_vector *earlier = find_marks(&finder->by_cpu, sample->cpu);
                uint64_t weight = (earlier ? vector_last(earlier)->value : 0) + sample->weight;

                if (add_mark(&finder->by_cpu, sample->cpu, sample->time_ns, weight) < 0 ||
                    add_mark(&finder->by_tid, sample->tid, sample->time_ns, sample->cpu) < 0)
                        return -ENOMEM;
        }
        finder->has_samples = true;
        return 0;
}

static size_t count_before(const mark_vector *marks, uint64_t time_ns)
{
        return time_ns ? vector_count_up_to(marks, time_ns, time_ns - 1) : 0;
}

static uint64_t weigh_cpu(const mark_vector *marks, struct span span)
{
        size_t first = count_before(marks, span.from_ns), end = count_before(marks, span.until_ns);

        return (end ? marks->items[end - 1].value : 0) -
               (first ? marks->items[first - 1].value : 0);
}

/* The weight of the target's samples on the CPU that a thread was waiting for. That is the one that
 * it is next seen on, or else was last seen on. For a thread that is never seen, any CPU counts. */
static uint64_t weigh_own_threads(const struct finder *finder, uint32_t tid, struct span span)
{
        const mark_vector *own = find_marks(&finder->by_tid, tid);
        uint64_t weight = 0;

        if (own) {
                size_t next = MIN(count_before(own, span.until_ns), own->count - 1);

                return weigh_cpu(find_marks(&finder->by_cpu, own->items[next].value), span);
        }

        vector_foreach(marks, &finder->by_cpu.lists)
                weight += weigh_cpu(marks, span);
        return weight;
}

/* Until limit_own_time(), all the time in the queue counts as other work's, and `own_ns` is an
 * estimate beside it. A short wait has no sample or a whole one, so only the sum can be limited. */
static int add_wait(struct finder *finder, const struct thread_track *track, struct span span,
                    struct cpu_waits *waits, struct error *err)
{
        uint64_t ns = span_ns(span);
        uint64_t throttled_ns =
                ns ? overlap_ns(&finder->throttled.items[track->process->id], span) : 0;

        waits->throttled_ns += throttled_ns;
        if (ns <= LONGEST_BRIEF_NS || ns == throttled_ns) {
                waits->brief_ns += ns - throttled_ns;
                return 0;
        }

        int r = read_samples(finder, err);
        if (r < 0)
                return r;

        double own_s = (double)weigh_own_threads(finder, track->thread->tid, span) *
                       finder->timeline->profile->measure.seconds_per_weight;
        waits->own_ns += own_s > 0 ? (uint64_t)fmin(own_s * NS_PER_S, INT64_MAX) : 0;
        waits->other_work_ns += ns - throttled_ns;
        return 0;
}

static void limit_own_time(struct cpu_waits *waits)
{
        waits->own_ns = MIN(waits->own_ns, waits->other_work_ns);
        waits->other_work_ns -= waits->own_ns;
}

static int add_if_delayed(struct finder *finder, const struct thread_track *track,
                          delayed_thread_vector *delayed, struct error *err)
{
        const uint64_t least_ns = 20 * NS_PER_MS;
        struct delayed_thread thread = { .track = track,
                                         .waits.may_be_quota = finder->may_be_quota };
        uint64_t runnable_ns = track->times.ns[STATE_RUNNABLE];

        if (runnable_ns < least_ns || runnable_ns < span_ns(track->life) / 4 ||
            runnable_ns < span_ns(finder->timeline->range) / 10)
                return 0;

        vector_foreach(wait, &track->waits) {
                int r = add_wait(finder, track, span_within(wait_runnable(wait), track->life),
                                 &thread.waits, err);
                if (r < 0)
                        return r;
        }

        limit_own_time(&thread.waits);
        return vector_push(delayed, thread);
}

int cpu_waits_find(const struct timeline *timeline, const struct critical_path *path,
                   struct cpu_waits *of_path, delayed_thread_vector *delayed, struct error *err)
{
        _cleanup_(finder_free) struct finder finder = { .timeline = timeline };

        int r = find_throttling(&finder);
        if (r < 0)
                return r;

        *of_path = (struct cpu_waits){ .may_be_quota = finder.may_be_quota };
        vector_foreach(segment, &path->segments) {
                if (segment->state != STATE_RUNNABLE)
                        continue;

                r = add_wait(&finder, &timeline->tracks.items[segment->track_id], segment->span,
                             of_path, err);
                if (r < 0)
                        return r;
        }
        limit_own_time(of_path);

        vector_foreach(id, &timeline->order) {
                r = add_if_delayed(&finder, &timeline->tracks.items[*id], delayed, err);
                if (r < 0)
                        return r;
        }
        return 0;
}

static uint64_t held_ns(const struct cpu_waits *waits)
{
        return waits->throttled_ns + waits->other_work_ns;
}

uint64_t cpu_waits_notable_ns(const struct cpu_waits *waits, enum cpu_holder holder,
                              uint64_t whole_ns)
{
        const uint64_t least_held_ns = 20 * NS_PER_MS;
        uint64_t ns = holder == HELD_BY_QUOTA ? waits->throttled_ns : waits->other_work_ns;

        if (holder == HELD_BY_OWN_THREADS)
                return waits->own_ns > whole_ns / 4 ? waits->own_ns : 0;
        if (held_ns(waits) < least_held_ns || held_ns(waits) < whole_ns / 10 * 3)
                return 0;
        return ns > held_ns(waits) / 4 ? ns : 0;
}

struct longest_delay cpu_waits_longest_delay(const delayed_thread_vector *delayed,
                                             enum cpu_holder holder)
{
        struct longest_delay longest = { 0 };

        vector_foreach(thread, delayed) {
                uint64_t ns =
                        cpu_waits_notable_ns(&thread->waits, holder, span_ns(thread->track->life));

                longest.thread_count += ns > 0;
                if (ns > longest.ns) {
                        longest.ns = ns;
                        longest.track = thread->track;
                }
        }
        return longest;
}
