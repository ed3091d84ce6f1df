#include "query/views/threads/balance.h"

#include "lib/base/clock.h"

#define SEVERAL UINT64_MAX

/* A stretch in which one thread was ready, and the work that it did for its team in it. */
struct stint {
        struct span span;
        uint32_t track_id;
        uint64_t work_ns;
};

typedef VECTOR(struct stint) stint_vector;

struct study {
        const struct timeline *timeline;
        const struct concurrency *concurrency;
        struct teamwork *out;
        struct hashmap team_positions; /* by process and function */
        struct hashmap users;          /* by the same: the one track that ran it, or SEVERAL */
        struct hashmap serial_ns;      /* by track and function */
        uint64_t most_serial_ns;
        u64_vector round_ns; /* by track */
        u32_vector times_last;
};

static void study_free(struct study *study)
{
        hashmap_free(&study->team_positions);
        hashmap_free(&study->users);
        hashmap_free(&study->serial_ns);
        vector_free(&study->round_ns);
        vector_free(&study->times_last);
}

void teamwork_free(struct teamwork *teamwork)
{
        vector_foreach(team, &teamwork->teams)
                vector_free(&team->track_ids);
        vector_free(&teamwork->teams);
}

/* The machine-level function, since which of its inlined parts is hottest is a matter of chance. */
static uint32_t function_of(const struct profile *profile, const struct track_sample *moment)
{
        const struct session *session = profile->session;
        uint32_t call = moment->call;

        while (call_is_step(profile->calls.items[call].caller) &&
               session_module(session, profile_location(profile, call)->function_id)->is_kernel)
                call = profile->calls.items[call].caller;
        return session->locations
                .items[session->first_location
                               .items[profile_location(profile, call)->frame_id + 1] -
                       1]
                .function_id;
}

static int join_team(struct study *study, const struct thread_track *track)
{
        _cleanup_(hashmap_free) struct hashmap samples = { 0 };
        uint32_t hottest = 0;

        vector_foreach(moment, &track->samples) {
                uint32_t id = function_of(study->timeline->profile, moment);
                if (moment->is_spinning || moment->count == 0)
                        continue;
                uint64_t key = hashmap_pair(track->process->id, id),
                         user = hashmap_get(&study->users, key);
                if (hashmap_put(&study->users, key,
                                user && user != track->row.id ? SEVERAL : track->row.id) < 0 ||
                    hashmap_put(&samples, id, hashmap_get(&samples, id) + moment->count) < 0)
                        return -ENOMEM;
                if (hashmap_get(&samples, id) > hashmap_get(&samples, hottest))
                        hottest = id;
        }
        if (!hottest)
                return 0;

        uint64_t key = hashmap_pair(track->process->id, hottest);
        size_t position = hashmap_get(&study->team_positions, key) ?: study->out->teams.count + 1;
        if (vector_extend_to(&study->out->teams, position) < 0 ||
            hashmap_put(&study->team_positions, key, position) < 0)
                return -ENOMEM;

        study->out->teams.items[position - 1].function_id = hottest;
        return vector_push(&study->out->teams.items[position - 1].track_ids, track->row.id);
}

/* A thread that is alone because the others have finished, and is still at their common task, is
 * late and not serial. One that took over from them is serial whatever it does. */
static bool is_serial(const struct study *study, const struct thread_track *track,
                      struct span stint, const struct track_sample *moment, uint32_t function_id)
{
        const uint64_t hand_over_ns = 2 * NS_PER_MS;
        size_t count = vector_count_up_to(&study->concurrency->alone, from_ns, moment->time_ns);
        if (count == 0 || moment->time_ns >= study->concurrency->alone.items[count - 1].until_ns)
                return false;
        if (stint.from_ns + hand_over_ns >= study->concurrency->alone.items[count - 1].from_ns)
                return true;

        uint64_t user = hashmap_get(&study->users, hashmap_pair(track->process->id, function_id));
        return user == track->row.id;
}

static int add_serial(struct study *study, uint32_t track_id, uint32_t function_id, uint64_t ns)
{
        uint64_t sum = hashmap_get(&study->serial_ns, hashmap_pair(track_id, function_id)) + ns + 1;

        study->out->serial_ns += ns;
        if (sum > study->most_serial_ns) {
                study->most_serial_ns = sum;
                study->out->serial_track_id = track_id;
                study->out->serial_function_id = function_id;
        }
        return hashmap_put(&study->serial_ns, hashmap_pair(track_id, function_id), sum);
}

static int add_stint(struct study *study, const struct thread_track *track, struct span span,
                     stint_vector *stints)
{
        struct state_times times = thread_track_times(track, span);
        size_t first = thread_track_first_sample(track, span.from_ns),
               end = thread_track_first_sample(track, span.until_ns);
        uint64_t work_ns = times.ns[STATE_ACTIVE],
                 ns_per_moment = end > first ? state_times_on_cpu(&times) / (end - first) : 0;

        for (const struct track_sample *moment = track->samples.items + first; first < end;
             first++, moment++) {
                uint32_t function_id = function_of(study->timeline->profile, moment);
                if (moment->is_spinning || !is_serial(study, track, span, moment, function_id))
                        continue;

                work_ns -= MIN(ns_per_moment, work_ns);
                if (add_serial(study, track->row.id, function_id, ns_per_moment) < 0)
                        return -ENOMEM;
        }
        return vector_push(stints, (struct stint){ span, track->row.id, work_ns });
}

static void judge_round(struct study *study, struct team *team, const struct stint *first,
                        const struct stint *end)
{
        uint64_t *round_ns = study->round_ns.items, sum_ns = 0, members = 0;
        uint32_t last = first->track_id;

        for (const struct stint *stint = first; stint < end; stint++) {
                round_ns[stint->track_id] += stint->work_ns;
                if (round_ns[stint->track_id] > round_ns[last])
                        last = stint->track_id;
        }

        /* A thread that only hands out the work takes no part. */
        uint64_t longest_ns = round_ns[last];
        for (const struct stint *stint = first; stint < end; stint++) {
                bool takes_part = round_ns[stint->track_id] > longest_ns / 50;

                members += takes_part;
                sum_ns += takes_part ? round_ns[stint->track_id] : 0;
                round_ns[stint->track_id] = 0;
        }
        if (members < 2)
                return;

        /* With more threads than CPUs, even shares would not be any shorter than this. */
        uint64_t even_ns = sum_ns / MIN(members, study->timeline->cpu_count);
        team->rounds++;
        team->longest_ns += longest_ns;
        team->excess_ns += longest_ns - MIN(even_ns, longest_ns);
        if (++study->times_last.items[last] > team->straggler_rounds) {
                team->straggler_rounds = study->times_last.items[last];
                team->straggler_id = last;
        }
}

static int compare_stints(const void *left, const void *right)
{
        return COMPARE(((const struct stint *)left)->span.from_ns,
                       ((const struct stint *)right)->span.from_ns);
}

static int judge_team(struct study *study, struct team *team)
{
        _cleanup_vector_ stint_vector stints = { 0 };

        vector_foreach(id, &team->track_ids) {
                const struct thread_track *track = &study->timeline->tracks.items[*id];
                _cleanup_vector_ span_vector spans = { 0 };

                if (track_list_ready(track, &spans) < 0)
                        return -ENOMEM;
                vector_foreach(span, &spans)
                        if (add_stint(study, track, *span, &stints) < 0)
                                return -ENOMEM;
        }
        if (team->track_ids.count < 2)
                return 0;

        vector_sort(&stints, compare_stints);
        for (size_t first = 0, end; first < stints.count; first = end) {
                uint64_t until_ns = stints.items[first].span.until_ns;

                for (end = first + 1;
                     end < stints.count && stints.items[end].span.from_ns < until_ns; end++)
                        until_ns = MAX(until_ns, stints.items[end].span.until_ns);
                judge_round(study, team, stints.items + first, stints.items + end);
        }
        return 0;
}

int teamwork_find(const struct timeline *timeline, const struct concurrency *concurrency,
                  struct teamwork *out)
{
        _cleanup_(study_free) struct study study = { timeline, concurrency, out };

        int r = vector_extend_to(&study.round_ns, timeline->tracks.count)
                        ?: vector_extend_to(&study.times_last, timeline->tracks.count);
        for (size_t i = 0; i < timeline->order.count && r == 0; i++)
                r = join_team(&study, &timeline->tracks.items[timeline->order.items[i]]);
        for (size_t i = 0; i < out->teams.count && r == 0; i++)
                r = judge_team(&study, &out->teams.items[i]);
        return r;
}
