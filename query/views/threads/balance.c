#include "query/views/threads/balance.h"

#include <assert.h>

#include "lib/base/clock.h"

#define SEVERAL UINT64_MAX

/* A stretch in which one thread was ready, and the work that it did for its team in it. */
struct ready_span {
        struct span span;
        uint32_t track_id;
        uint64_t work_ns;
};

typedef VECTOR(struct ready_span) ready_span_vector;

struct builder {
        const struct timeline *timeline;
        const struct concurrency *concurrency;
        struct balance *out;
        struct hashmap team_positions; /* by process and function */
        struct hashmap runners;        /* by process and function: the track, or SEVERAL */
        struct hashmap serial_ns;      /* by track and function */
        uint64_t most_serial_ns;
        u64_vector round_ns;   /* by track */
        u32_vector times_last; /* by track: the rounds in which it had the largest share */
};

static void builder_free(struct builder *builder)
{
        hashmap_free(&builder->team_positions);
        hashmap_free(&builder->runners);
        hashmap_free(&builder->serial_ns);
        vector_free(&builder->round_ns);
        vector_free(&builder->times_last);
}

void balance_free(struct balance *balance)
{
        vector_foreach(team, &balance->teams)
                vector_free(&team->track_ids);
        vector_free(&balance->teams);
}

/* The innermost function outside the kernel. Inlined functions count as the one that holds them,
 * since which of them is hottest is a matter of chance. */
static uint32_t function_of(const struct profile *profile, const struct track_sample *sample)
{
        const struct session *session = profile->session;
        uint32_t call = sample->call;

        while (call_is_step(profile->calls.items[call].caller) &&
               session_module(session, profile_location(profile, call)->function_id)
                       ->traits->is_kernel)
                call = profile->calls.items[call].caller;

        uint32_t frame_id = profile_location(profile, call)->frame_id;
        return session->locations.items[session->first_location.items[frame_id + 1] - 1]
                .function_id;
}

static int join_team(struct builder *builder, const struct thread_track *track)
{
        _cleanup_(hashmap_free) struct hashmap samples = { 0 };
        uint32_t hottest = 0;

        vector_foreach(sample, &track->samples) {
                uint32_t id = function_of(builder->timeline->profile, sample);
                if (sample->is_spinning || sample->count == 0)
                        continue;
                uint64_t key = hashmap_pair(track->process->id, id);
                uint64_t runner = hashmap_get(&builder->runners, key);
                if (hashmap_put(&builder->runners, key,
                                runner && runner != track->row.id ? SEVERAL : track->row.id) < 0 ||
                    hashmap_put(&samples, id, hashmap_get(&samples, id) + sample->count) < 0)
                        return -ENOMEM;
                if (hashmap_get(&samples, id) > hashmap_get(&samples, hottest))
                        hottest = id;
        }
        if (!hottest)
                return 0;

        uint64_t key = hashmap_pair(track->process->id, hottest);
        size_t position =
                hashmap_get(&builder->team_positions, key) ?: builder->out->teams.count + 1;
        if (vector_extend_to(&builder->out->teams, position) < 0 ||
            hashmap_put(&builder->team_positions, key, position) < 0)
                return -ENOMEM;

        builder->out->teams.items[position - 1].function_id = hottest;
        return vector_push(&builder->out->teams.items[position - 1].track_ids, track->row.id);
}

/* A thread that runs alone is in a serial phase if it began when the others stopped, or if it is in
 * a function that only it runs. Otherwise it is merely late with its share of their common task. */
static bool is_serial(const struct builder *builder, const struct thread_track *track,
                      struct span ready, const struct track_sample *sample, uint32_t function_id)
{
        const uint64_t hand_over_ns = 2 * NS_PER_MS;
        size_t count = vector_count_up_to(&builder->concurrency->alone, from_ns, sample->time_ns);
        if (count == 0)
                return false;

        struct span alone = builder->concurrency->alone.items[count - 1];
        if (sample->time_ns >= alone.until_ns)
                return false;
        if (ready.from_ns + hand_over_ns >= alone.from_ns)
                return true;

        uint64_t runner =
                hashmap_get(&builder->runners, hashmap_pair(track->process->id, function_id));
        return runner == track->row.id;
}

static int add_serial(struct builder *builder, uint32_t track_id, uint32_t function_id, uint64_t ns)
{
        uint64_t sum =
                hashmap_get(&builder->serial_ns, hashmap_pair(track_id, function_id)) + ns + 1;

        builder->out->serial_ns += ns;
        if (sum > builder->most_serial_ns) {
                builder->most_serial_ns = sum;
                builder->out->serial_track_id = track_id;
                builder->out->serial_function_id = function_id;
        }
        return hashmap_put(&builder->serial_ns, hashmap_pair(track_id, function_id), sum);
}

static int add_ready_span(struct builder *builder, const struct thread_track *track,
                          struct span span, ready_span_vector *ready_spans)
{
        struct state_times times = thread_track_times(track, span);
        size_t first = thread_track_first_sample(track, span.from_ns);
        size_t end = thread_track_first_sample(track, span.until_ns);
        uint64_t work_ns = times.ns[STATE_ACTIVE];
        uint64_t ns_per_sample = end > first ? state_times_on_cpu(&times) / (end - first) : 0;

        for (size_t i = first; i < end; i++) {
                const struct track_sample *sample = &track->samples.items[i];
                uint32_t function_id = function_of(builder->timeline->profile, sample);
                if (sample->is_spinning || !is_serial(builder, track, span, sample, function_id))
                        continue;

                work_ns -= MIN(ns_per_sample, work_ns);
                if (add_serial(builder, track->row.id, function_id, ns_per_sample) < 0)
                        return -ENOMEM;
        }
        return vector_push(
                ready_spans,
                (struct ready_span){ .span = span, .track_id = track->row.id, .work_ns = work_ns });
}

static void add_round(struct builder *builder, struct team *team, const struct ready_span *first,
                      const struct ready_span *end)
{
        uint64_t *round_ns = builder->round_ns.items, sum_ns = 0, members = 0;
        uint32_t last = first->track_id;

        for (const struct ready_span *ready_span = first; ready_span < end; ready_span++) {
                round_ns[ready_span->track_id] += ready_span->work_ns;
                if (round_ns[ready_span->track_id] > round_ns[last])
                        last = ready_span->track_id;
        }

        /* A thread that only hands out the work takes no part. */
        uint64_t longest_ns = round_ns[last];
        for (const struct ready_span *ready_span = first; ready_span < end; ready_span++) {
                bool takes_part = round_ns[ready_span->track_id] > longest_ns / 50;

                members += takes_part;
                sum_ns += takes_part ? round_ns[ready_span->track_id] : 0;
                round_ns[ready_span->track_id] = 0;
        }
        if (members < 2)
                return;

        /* With more threads than CPUs, even shares would not be any shorter than this. */
        uint64_t even_ns = sum_ns / MIN(members, builder->timeline->cpu_count);
        team->rounds++;
        team->longest_ns += longest_ns;
        team->excess_ns += longest_ns - MIN(even_ns, longest_ns);
        if (++builder->times_last.items[last] > team->straggler_rounds) {
                team->straggler_rounds = builder->times_last.items[last];
                team->straggler_id = last;
        }
}

static int compare_starts(const void *left, const void *right)
{
        return COMPARE(((const struct ready_span *)left)->span.from_ns,
                       ((const struct ready_span *)right)->span.from_ns);
}

static int add_rounds(struct builder *builder, struct team *team)
{
        _cleanup_vector_ ready_span_vector ready_spans = { 0 };

        vector_foreach(id, &team->track_ids) {
                const struct thread_track *track = &builder->timeline->tracks.items[*id];
                _cleanup_vector_ span_vector spans = { 0 };

                if (concurrency_list_ready(track, &spans) < 0)
                        return -ENOMEM;
                vector_foreach(span, &spans)
                        if (add_ready_span(builder, track, *span, &ready_spans) < 0)
                                return -ENOMEM;
        }
        if (team->track_ids.count < 2)
                return 0;

        vector_sort(&ready_spans, compare_starts);
        for (size_t first = 0, end; first < ready_spans.count; first = end) {
                uint64_t until_ns = ready_spans.items[first].span.until_ns;

                for (end = first + 1;
                     end < ready_spans.count && ready_spans.items[end].span.from_ns < until_ns;
                     end++)
                        until_ns = MAX(until_ns, ready_spans.items[end].span.until_ns);
                add_round(builder, team, ready_spans.items + first, ready_spans.items + end);
        }
        return 0;
}

int balance_find(const struct timeline *timeline, const struct concurrency *concurrency,
                 struct balance *out)
{
        _cleanup_(builder_free) struct builder builder = { .timeline = timeline,
                                                           .concurrency = concurrency,
                                                           .out = out };

        assert(out->teams.count == 0);

        if (vector_extend_to(&builder.round_ns, timeline->tracks.count) < 0 ||
            vector_extend_to(&builder.times_last, timeline->tracks.count) < 0)
                return -ENOMEM;

        vector_foreach(id, &timeline->order) {
                int r = join_team(&builder, &timeline->tracks.items[*id]);
                if (r < 0)
                        return r;
        }

        vector_foreach(team, &out->teams) {
                int r = add_rounds(&builder, team);
                if (r < 0)
                        return r;
        }
        return 0;
}
