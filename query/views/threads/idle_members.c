#include "query/views/threads/idle_members.h"

void team_signs_free(struct team_signs *signs)
{
        vector_free(&signs->work);
        vector_free(&signs->memberships);
}

static bool awaits_team(const struct timeline *timeline, const struct thread_track *track,
                        uint64_t time_ns)
{
        if (time_ns < track->life.from_ns || time_ns >= track->life.until_ns)
                return false;

        size_t waits = vector_count_up_to(&track->waits, start_ns, time_ns);
        const struct wait_row *wait = waits ? &track->waits.items[waits - 1] : NULL;
        if (wait && time_ns < wait_whole(wait).until_ns)
                return time_ns < wait_blocked(wait).until_ns && wait->kind == WAIT_FUTEX &&
                       timeline_wait_role(timeline, wait)->awaited == AWAITS_TEAM;
        if (track->samples.count == 0)
                return false;

        size_t next = MIN(thread_track_first_sample(track, time_ns), track->samples.count - 1);
        const struct stack_role *role = timeline_sample_role(timeline, &track->samples.items[next]);
        return role->is_spinning && role->awaited == AWAITS_TEAM;
}

/* The index of the first sample of work in this round or a later one. */
static size_t first_of_round(const struct rounds *rounds, const struct team_signs *signs,
                             size_t round)
{
        if (round == rounds->starts.count)
                return signs->work.count;
        if (round == 0)
                return 0;
        return vector_count_up_to(&signs->work, time_ns, rounds->starts.items[round].time_ns - 1);
}

/* A member that has to wait for a CPU is not free: under a dynamic schedule, it would have taken
 * its share if it had had one. A few moments of the round stand for all of it. */
static bool was_free(const struct timeline *timeline, const struct rounds *rounds,
                     const struct team_signs *signs, const struct work_piece *piece)
{
        const size_t most_moments = 16;
        size_t first = first_of_round(rounds, signs, piece->round);
        size_t count = first_of_round(rounds, signs, piece->round + 1) - first;
        size_t moments = MIN(count, most_moments), free_moments = 0;

        for (size_t i = 0; i < moments; i++)
                free_moments += awaits_team(timeline, &timeline->tracks.items[piece->track_id],
                                            signs->work.items[first + i * count / moments].time_ns);
        return free_moments > moments / 4;
}

static int compare_work(const void *left, const void *right)
{
        const struct work_sample *a = left, *b = right;

        return COMPARE(a->time_ns, b->time_ns);
}

static int compare_memberships(const void *left, const void *right)
{
        const struct membership *a = left, *b = right;

        return COMPARE(a->track_id, b->track_id) ?: COMPARE(a->time_ns, b->time_ns);
}

int idle_members_find(const struct timeline *timeline, const struct rounds *rounds,
                      struct team_signs *signs, work_piece_vector *pieces)
{
        struct work_piece last = { 0 };

        vector_sort(&signs->work, compare_work);
        vector_sort(&signs->memberships, compare_memberships);
        vector_foreach(membership, &signs->memberships) {
                struct work_piece piece = { .round = rounds_index_at(rounds, membership->time_ns),
                                            .track_id = membership->track_id,
                                            .is_idle = true };
                if (piece.round == last.round && piece.track_id == last.track_id)
                        continue;

                last = piece;
                if (was_free(timeline, rounds, signs, &piece) && vector_push(pieces, piece) < 0)
                        return -ENOMEM;
        }
        return 0;
}
