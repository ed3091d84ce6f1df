#include "query/views/threads/balance.h"

#include <assert.h>

#include "lib/base/interner.h"
#include "query/views/threads/regions.h"

struct builder {
        const struct hand_overs *hand_overs;
        const struct timeline *timeline;
        const struct serial *serial;
        struct balance *out;
        struct hashmap team_positions; /* by process and function */
        struct interner programs;      /* the names of those that have ranks */
        struct hashmap job_positions;  /* by program: its newest team of ranks */
};

static void builder_free(struct builder *builder)
{
        hashmap_free(&builder->team_positions);
        interner_free(&builder->programs);
        hashmap_free(&builder->job_positions);
}

void balance_free(struct balance *balance)
{
        vector_foreach(team, &balance->teams)
                vector_free(&team->track_ids);
        vector_free(&balance->teams);
}

/* Gives 0 for a thread that did no work. */
static int find_hottest(const struct timeline *timeline, const struct thread_track *track,
                        uint32_t *out)
{
        _cleanup_(hashmap_free) struct hashmap samples = { 0 };

        *out = 0;
        vector_foreach(sample, &track->samples) {
                if (sample->is_spinning || sample->count == 0 ||
                    timeline_sample_role(timeline, sample)->is_in_mpi)
                        continue;

                uint32_t id = timeline_sample_function(timeline, sample);
                if (hashmap_put(&samples, id, hashmap_get(&samples, id) + sample->count) < 0)
                        return -ENOMEM;
                if (hashmap_get(&samples, id) > hashmap_get(&samples, *out))
                        *out = id;
        }
        return 0;
}

/* Joins the team that `positions` has under `key`, which is `fresh` if there is none yet. */
static int join(struct builder *builder, struct hashmap *positions, uint64_t key, struct team fresh,
                const struct thread_track *track)
{
        size_t position = hashmap_get(positions, key) ?: builder->out->teams.count + 1;

        if (position > builder->out->teams.count && (vector_push(&builder->out->teams, fresh) < 0 ||
                                                     hashmap_put(positions, key, position) < 0))
                return -ENOMEM;
        return vector_push(&builder->out->teams.items[position - 1].track_ids, track->row.id);
}

/* A rank is the main thread of a process that calls MPI. One that only ever waits there for a short
 * while has no sample in it, but it does sleep in MPI_Init(). */
static bool is_rank(const struct timeline *timeline, const struct thread_track *track)
{
        if (track->thread->tid != track->process->pid)
                return false;

        vector_foreach(sample, &track->samples)
                if (timeline_sample_role(timeline, sample)->is_in_mpi)
                        return true;
        vector_foreach(wait, &track->waits)
                if (timeline_wait_role(timeline, wait)->is_in_mpi)
                        return true;
        return false;
}

/* The ranks of a job run one program at the same time. */
static int join_job(struct builder *builder, const struct thread_track *track, uint32_t hottest)
{
        uint32_t program;

        if (interner_add_string(&builder->programs, track->process->name, &program) < 0)
                return -ENOMEM;

        size_t position = hashmap_get(&builder->job_positions, program);
        if (position) {
                uint32_t first = builder->out->teams.items[position - 1].track_ids.items[0];

                if (builder->timeline->tracks.items[first].life.until_ns <= track->life.from_ns)
                        hashmap_remove(&builder->job_positions, program);
        }
        return join(builder, &builder->job_positions, program,
                    (struct team){ .is_of_ranks = true, .function_id = hottest }, track);
}

static int join_teams(struct builder *builder, const struct thread_track *track)
{
        uint32_t hottest;

        int r = find_hottest(builder->timeline, track, &hottest);
        if (r < 0 || !hottest)
                return r;

        if (is_rank(builder->timeline, track)) {
                r = join_job(builder, track, hottest);
                if (r < 0)
                        return r;
        }

        if (track_uses_openmp(builder->timeline, track))
                return 0;
        return join(builder, &builder->team_positions, hashmap_pair(track->process->id, hottest),
                    (struct team){ .function_id = hottest }, track);
}

/* A thread's active time in a span, less what it spent in serial phases. */
static uint64_t work_ns(const struct builder *builder, const struct thread_track *track,
                        struct span span)
{
        const byte_vector *is_serial = &builder->serial->samples.items[track->row.id];
        uint64_t ns = thread_track_times(track, span).ns[STATE_ACTIVE], samples = 0, serial = 0;

        for (size_t i = thread_track_first_sample(track, span.from_ns);
             i < track->samples.count && track->samples.items[i].time_ns < span.until_ns; i++) {
                samples += !track->samples.items[i].is_spinning;
                serial += is_serial->items[i];
        }
        return serial ? ns / samples * (samples - serial) : ns;
}

static int add_share(const struct builder *builder, const struct rounds *rounds,
                     const struct share *share, work_piece_vector *pieces)
{
        const struct thread_track *track = &builder->timeline->tracks.items[share->track_id];
        struct span rest = share->span;

        for (size_t round = rounds_index_at(rounds, rest.from_ns); span_ns(rest) > 0; round++) {
                uint64_t end_ns = round + 1 < rounds->starts.count
                                          ? rounds->starts.items[round + 1].time_ns
                                          : UINT64_MAX;
                struct work_piece piece = {
                        .round = round,
                        .track_id = share->track_id,
                        .ns = work_ns(builder, track,
                                      span_within(rest, (struct span){ 0, end_ns })),
                        .period_ns = share->borders_on_spin ? thread_track_period_ns(track) : 0,
                };

                if (piece.ns && vector_push(pieces, piece) < 0)
                        return -ENOMEM;
                rest.from_ns = end_ns;
        }
        return 0;
}

/* Ranks poll, so only samples tell their work from their waiting. */
static int add_rank(const struct builder *builder, const struct rounds *rounds,
                    const struct thread_track *track, work_piece_vector *pieces,
                    uint64_t *waiting_ns)
{
        uint64_t period_ns = thread_track_period_ns(track);

        vector_foreach(sample, &track->samples)
                if (timeline_sample_role(builder->timeline, sample)->is_in_mpi)
                        *waiting_ns += sample->count * period_ns;
                else if (work_add_sample(pieces, rounds, track, sample, period_ns) < 0)
                        return -ENOMEM;

        vector_foreach(wait, &track->waits)
                if (timeline_wait_role(builder->timeline, wait)->is_in_mpi)
                        *waiting_ns += span_ns(span_within(wait_whole(wait), track->life));
        return 0;
}

static int judge_team(const struct builder *builder, struct team *team)
{
        _cleanup_(rounds_free) struct rounds rounds = { 0 };
        _cleanup_vector_ work_piece_vector pieces = { 0 };
        uint64_t waiting_ns = 0;

        int r = rounds_find(builder->hand_overs, &team->track_ids, team->is_of_ranks, &rounds);
        if (r < 0)
                return r;

        if (!team->is_of_ranks) {
                vector_foreach(share, &rounds.shares)
                        if (add_share(builder, &rounds, share, &pieces) < 0)
                                return -ENOMEM;
                return imbalance_judge(builder->timeline, &rounds, &pieces, &team->imbalance);
        }

        vector_foreach(id, &team->track_ids)
                if (add_rank(builder, &rounds, &builder->timeline->tracks.items[*id], &pieces,
                             &waiting_ns) < 0)
                        return -ENOMEM;

        r = imbalance_judge(builder->timeline, &rounds, &pieces, &team->imbalance);
        if (r < 0)
                return r;

        imbalance_limit(&team->imbalance, waiting_ns, team->track_ids.count);
        return 0;
}

int balance_find(const struct hand_overs *hand_overs, const struct serial *serial,
                 struct balance *out)
{
        const struct timeline *timeline = hand_overs->timeline;
        _cleanup_(builder_free) struct builder builder = {
                .hand_overs = hand_overs, .timeline = timeline, .serial = serial, .out = out
        };

        assert(out->teams.count == 0);

        vector_foreach(id, &timeline->order) {
                int r = join_teams(&builder, &timeline->tracks.items[*id]);
                if (r < 0)
                        return r;
        }

        vector_foreach(team, &out->teams) {
                int r = team->track_ids.count > 1 ? judge_team(&builder, team) : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}
