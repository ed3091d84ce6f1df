#include "query/views/threads/imbalance.h"

/* Rounds that are taken together can only hide imbalance, and so can the doubt about a short round.
 * So each of these gives a lower bound, and the largest is the best. */
enum grouping {
        EVERY_ROUND,
        SURE_ROUNDS, /* those whose start is not known exactly join the one before */
        ONE_ROUND,   /* only for work that is known from samples */
        GROUPING_COUNT
};

/* What the members did in one round. */
struct round_sum {
        uint64_t longest_ns;
        uint64_t excess_ns;
        uint64_t doubt_ns; /* an excess up to this may be an error of measurement */
        uint32_t straggler_id;
        uint32_t members;
};

/* What one member did in it. */
struct member_sum {
        uint64_t ns;
        uint64_t doubtful_ns;
        uint32_t idle_rounds; /* of those that are taken as one */
};

struct judge {
        const struct timeline *timeline;
        const struct rounds *rounds;
        const work_piece_vector *pieces;
        struct hashmap positions; /* by track: its index in `members`, plus one */
        VECTOR(struct member_sum) members;
        VECTOR(struct round_sum) sums;
};

static void judge_free(struct judge *judge)
{
        hashmap_free(&judge->positions);
        vector_free(&judge->members);
        vector_free(&judge->sums);
}

int work_add_sample(work_piece_vector *pieces, const struct rounds *rounds,
                    const struct thread_track *track, const struct track_sample *sample,
                    uint64_t period_ns)
{
        struct work_piece next = { .round = rounds_index_at(rounds, sample->time_ns),
                                   .track_id = track->row.id,
                                   .period_ns = period_ns };
        bool continues = pieces->count && vector_last(pieces)->round == next.round &&
                         vector_last(pieces)->track_id == next.track_id;

        if (!continues && vector_push(pieces, next) < 0)
                return -ENOMEM;

        struct work_piece *piece = vector_last(pieces);
        piece->ns += sample->count * period_ns;
        if (next.round + 1 < rounds->starts.count &&
            sample->time_ns >= rounds->starts.items[next.round + 1].earliest_ns)
                piece->doubtful_ns += sample->count * period_ns;
        return 0;
}

static struct member_sum *member_of(const struct judge *judge, const struct work_piece *piece)
{
        return &judge->members.items[hashmap_get(&judge->positions, piece->track_id) - 1];
}

/* One stretch of work is known to a period, which varies by a fifth. Many short stretches are
 * sampled at random, and the largest of several such counts lies above their mean. */
static double sampling_doubt_ns(enum grouping grouping, uint64_t period_ns, uint64_t longest_ns,
                                uint64_t members)
{
        if (grouping != ONE_ROUND)
                return 1.25 * (double)period_ns;
        return 1.5 * sqrt(2 * log((double)members) * (double)longest_ns * (double)period_ns);
}

/* `*doubtful_ns` is the work that may have come from the round before, and is set for the next. */
static int add_round(struct judge *judge, enum grouping grouping, const struct work_piece *first,
                     const struct work_piece *end, uint64_t *doubtful_ns)
{
        uint64_t sum_ns = 0, members = 0, period_ns = 0, carried_ns = *doubtful_ns;
        uint32_t rounds = 0;
        struct round_sum sum = { 0 };

        *doubtful_ns = 0;
        for (const struct work_piece *piece = first; piece < end; piece++) {
                struct member_sum *member = member_of(judge, piece);

                rounds += piece == first || piece->round != piece[-1].round;
                member->ns += piece->ns;
                member->doubtful_ns += grouping == EVERY_ROUND ? piece->doubtful_ns : 0;
                member->idle_rounds += piece->is_idle;
                *doubtful_ns = MAX(*doubtful_ns, member->doubtful_ns);
                period_ns = MAX(period_ns, piece->period_ns);
                if (member->ns > sum.longest_ns) {
                        sum.longest_ns = member->ns;
                        sum.straggler_id = piece->track_id;
                }
        }

        /* A thread with next to no work may only be handing it out, unless it is known to have
         * been an idle member in most of these rounds. */
        for (const struct work_piece *piece = first; piece < end; piece++) {
                struct member_sum *member = member_of(judge, piece);

                if (member->ns > sum.longest_ns / 50 || member->idle_rounds > rounds / 2) {
                        members++;
                        sum_ns += member->ns;
                }
                *member = (struct member_sum){ 0 };
        }
        if (members == 0)
                return 0;

        /* With more threads than CPUs, even shares would not be any shorter than this. */
        uint64_t even_ns = sum_ns / MIN(members, judge->timeline->cpu_count);
        sum.members = members;
        sum.excess_ns = sum.longest_ns - MIN(even_ns, sum.longest_ns);
        sum.doubt_ns = (carried_ns + *doubtful_ns) / members * (members - 1) +
                       (uint64_t)sampling_doubt_ns(grouping, period_ns, sum.longest_ns, members);
        return vector_push(&judge->sums, sum);
}

static bool is_same_round(const struct judge *judge, enum grouping grouping, uint32_t earlier,
                          uint32_t later)
{
        if (grouping != SURE_ROUNDS)
                return grouping == ONE_ROUND || earlier == later;

        for (uint32_t round = earlier + 1; round <= later; round++) {
                const struct round_start *start = &judge->rounds->starts.items[round];

                if (start->earliest_ns == start->time_ns)
                        return false;
        }
        return true;
}

static int sum_rounds(struct judge *judge, enum grouping grouping)
{
        const struct work_piece *last = vector_last(judge->pieces);
        uint64_t doubtful_ns = 0;

        judge->sums.count = 0;
        for (const struct work_piece *first = judge->pieces->items, *end; first <= last;
             first = end) {
                for (end = first + 1;
                     end <= last && is_same_round(judge, grouping, end[-1].round, end->round);)
                        end++;

                int r = add_round(judge, grouping, first, end, &doubtful_ns);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Threads also meet as they start and end, with next to no work. Those are no rounds to a reader.
 */
static double shortest_counted_ns(const struct judge *judge)
{
        double sum = 0, squares = 0;

        vector_foreach(round, &judge->sums) {
                if (round->members < 2)
                        continue;

                sum += (double)round->longest_ns;
                squares += (double)round->longest_ns * (double)round->longest_ns;
        }
        return sum > 0 ? squares / sum / 20 : 0;
}

static double mean_members(const struct judge *judge)
{
        double length_ns = 0, sum = 0;

        vector_foreach(round, &judge->sums) {
                length_ns += (double)round->longest_ns;
                sum += (double)round->longest_ns * round->members;
        }
        return length_ns > 0 ? sum / length_ns : 0;
}

static int judge_grouping(struct judge *judge, enum grouping grouping, struct imbalance *out)
{
        _cleanup_(hashmap_free) struct hashmap times_last = { 0 };

        int r = sum_rounds(judge, grouping);
        if (r < 0)
                return r;

        double shortest_ns = shortest_counted_ns(judge);
        *out = (struct imbalance){
                .has_all_rounds = grouping != ONE_ROUND && !judge->rounds->is_estimate,
                .mean_members = mean_members(judge),
        };
        vector_foreach(round, &judge->sums) {
                if (round->members < 2)
                        continue;

                out->longest_ns += round->longest_ns;
                if (round->excess_ns > round->doubt_ns)
                        out->excess_ns += round->excess_ns;
                else if (round->doubt_ns > round->longest_ns / 4)
                        out->unclear_ns += round->longest_ns;
                if ((double)round->longest_ns < shortest_ns)
                        continue;

                uint32_t count = hashmap_get(&times_last, round->straggler_id) + 1;
                if (hashmap_put(&times_last, round->straggler_id, count) < 0)
                        return -ENOMEM;

                out->rounds++;
                if (count > out->straggler_rounds) {
                        out->straggler_rounds = count;
                        out->straggler_id = round->straggler_id;
                }
        }
        return 0;
}

static int compare_pieces(const void *left, const void *right)
{
        const struct work_piece *a = left, *b = right;

        return COMPARE(a->round, b->round) ?: COMPARE(a->track_id, b->track_id);
}

int imbalance_judge(const struct timeline *timeline, const struct rounds *rounds,
                    work_piece_vector *pieces, struct imbalance *out)
{
        _cleanup_(judge_free) struct judge judge = { .timeline = timeline,
                                                     .rounds = rounds,
                                                     .pieces = pieces };
        bool is_sampled = true;
        double most_members = 0;

        *out = (struct imbalance){ 0 };
        if (pieces->count == 0)
                return 0;

        vector_sort(pieces, compare_pieces);
        vector_foreach(piece, pieces) {
                is_sampled &= piece->period_ns > 0 || piece->is_idle;
                if (!hashmap_get(&judge.positions, piece->track_id) &&
                    hashmap_put(&judge.positions, piece->track_id, judge.positions.count + 1) < 0)
                        return -ENOMEM;
        }
        if (vector_extend_to(&judge.members, judge.positions.count) < 0)
                return -ENOMEM;

        for (enum grouping grouping = EVERY_ROUND; grouping < GROUPING_COUNT; grouping++) {
                struct imbalance found;

                if ((grouping == SURE_ROUNDS && !rounds->is_estimate) ||
                    (grouping == ONE_ROUND && !is_sampled))
                        continue;

                int r = judge_grouping(&judge, grouping, &found);
                if (r < 0)
                        return r;

                /* The finer grouping says more, so it stays unless the coarser sees clearly more.
                 */
                if (!out->longest_ns || found.excess_ns > out->excess_ns + out->excess_ns / 8)
                        *out = found;
                most_members = fmax(most_members, found.mean_members);
        }

        out->mean_members = most_members;
        return 0;
}
