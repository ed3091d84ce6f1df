#include "query/views/threads/serial.h"

#include <assert.h>

#include "lib/base/clock.h"

#define SEVERAL UINT64_MAX

struct finder {
        const struct timeline *timeline;
        const struct concurrency *concurrency;
        struct serial *out;
        struct hashmap runners; /* by process and function: the track, or SEVERAL */
        struct hashmap sums_ns; /* by track and function */
        uint64_t largest_sum_ns;
};

static void finder_free(struct finder *finder)
{
        hashmap_free(&finder->runners);
        hashmap_free(&finder->sums_ns);
}

void serial_free(struct serial *serial)
{
        vector_foreach(flags, &serial->samples)
                vector_free(flags);
        vector_free(&serial->samples);
}

static int add_runner(struct finder *finder, const struct thread_track *track)
{
        vector_foreach(sample, &track->samples) {
                if (sample->is_spinning || sample->count == 0)
                        continue;

                uint64_t key = hashmap_pair(track->process->id,
                                            timeline_sample_function(finder->timeline, sample));
                uint64_t runner = hashmap_get(&finder->runners, key);
                if (hashmap_put(&finder->runners, key,
                                runner && runner != track->row.id ? SEVERAL : track->row.id) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* A thread that runs alone is in a serial phase if it began when the others stopped, or if it is in
 * a function that only it runs. Otherwise it is merely late with its share of their common task. */
static bool is_serial(const struct finder *finder, const struct thread_track *track,
                      struct span ready, const struct track_sample *sample, uint32_t function_id)
{
        const uint64_t hand_over_ns = 2 * NS_PER_MS;
        size_t count = vector_count_up_to(&finder->concurrency->alone, from_ns, sample->time_ns);
        if (count == 0)
                return false;

        struct span alone = finder->concurrency->alone.items[count - 1];
        if (sample->time_ns >= alone.until_ns)
                return false;
        if (ready.from_ns + hand_over_ns >= alone.from_ns)
                return true;

        return hashmap_get(&finder->runners, hashmap_pair(track->process->id, function_id)) ==
               track->row.id;
}

static int add_time(struct finder *finder, uint32_t track_id, uint32_t function_id, uint64_t ns)
{
        uint64_t key = hashmap_pair(track_id, function_id);
        uint64_t sum_ns = hashmap_get(&finder->sums_ns, key) + ns + 1;

        finder->out->ns += ns;
        if (sum_ns > finder->largest_sum_ns) {
                finder->largest_sum_ns = sum_ns;
                finder->out->track_id = track_id;
                finder->out->function_id = function_id;
        }
        return hashmap_put(&finder->sums_ns, key, sum_ns);
}

static int add_track(struct finder *finder, const struct thread_track *track)
{
        byte_vector *flags = &finder->out->samples.items[track->row.id];
        _cleanup_vector_ span_vector ready_spans = { 0 };
        uint64_t period_ns = thread_track_period_ns(track);

        if (vector_extend_to(flags, track->samples.count) < 0 ||
            concurrency_list_ready(track, &ready_spans) < 0)
                return -ENOMEM;

        vector_foreach(ready, &ready_spans)
                for (size_t i = thread_track_first_sample(track, ready->from_ns);
                     i < track->samples.count && track->samples.items[i].time_ns < ready->until_ns;
                     i++) {
                        const struct track_sample *sample = &track->samples.items[i];
                        uint32_t function_id = timeline_sample_function(finder->timeline, sample);

                        if (sample->is_spinning ||
                            !is_serial(finder, track, *ready, sample, function_id))
                                continue;

                        flags->items[i] = true;
                        if (add_time(finder, track->row.id, function_id,
                                     sample->count * period_ns) < 0)
                                return -ENOMEM;
                }
        return 0;
}

int serial_find(const struct timeline *timeline, const struct concurrency *concurrency,
                struct serial *out)
{
        _cleanup_(finder_free) struct finder finder = { .timeline = timeline,
                                                        .concurrency = concurrency,
                                                        .out = out };

        assert(out->samples.count == 0);

        if (vector_extend_to(&out->samples, timeline->tracks.count) < 0)
                return -ENOMEM;

        vector_foreach(id, &timeline->order)
                if (add_runner(&finder, &timeline->tracks.items[*id]) < 0)
                        return -ENOMEM;

        vector_foreach(id, &timeline->order)
                if (add_track(&finder, &timeline->tracks.items[*id]) < 0)
                        return -ENOMEM;
        return 0;
}
