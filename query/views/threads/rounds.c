#include "query/views/threads/rounds.h"

#include <assert.h>

#include "lib/base/text.h"
#include "query/views/threads/causes.h"

/* One stray sample in the middle of a wait must not pass for a share of work. */
enum {
        FEWEST_TELLING_SAMPLES = 2
};

void hand_overs_free(struct hand_overs *hand_overs)
{
        vector_foreach(times, &hand_overs->sent_ns)
                vector_free(times);
        vector_free(&hand_overs->sent_ns);
        vector_free(&hand_overs->is_lock);
}

void rounds_free(struct rounds *rounds)
{
        vector_free(&rounds->shares);
        vector_free(&rounds->starts);
}

/* A thread that sleeps, reads a disk or waits for a lock is still in the middle of its share. */
static bool is_hand_over(const struct hand_overs *hand_overs, const struct wait_row *wait)
{
        switch (wait->kind) {
        case WAIT_FUTEX:
                return !hand_overs->is_lock.items[wait->object_id];
        case WAIT_START:
        case WAIT_PIPE:
        case WAIT_SOCKET:
        case WAIT_POLL:
        case WAIT_CHILD:
        case WAIT_SIGNAL:
                return true;
        default:
                return false;
        }
}

static int compare_times(const void *left, const void *right)
{
        return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

int hand_overs_find(const struct timeline *timeline, struct hand_overs *out)
{
        _cleanup_vector_ byte_vector is_known = { 0 };

        assert(out->sent_ns.count == 0);

        out->timeline = timeline;
        if (vector_extend_to(&out->sent_ns, timeline->tracks.count) < 0 ||
            vector_extend_to(&out->is_lock, timeline->objects.count) < 0 ||
            vector_extend_to(&is_known, timeline->objects.count) < 0)
                return -ENOMEM;

        vector_foreach(track, &timeline->tracks)
                vector_foreach(wait, &track->waits) {
                        uint32_t object = wait->object_id;

                        if (object && !is_known.items[object])
                                out->is_lock.items[object] =
                                        text_equal(wait_kind_name(timeline, wait), "lock");
                        is_known.items[object] = true;

                        if (wait->waker_id && is_hand_over(out, wait) &&
                            vector_push(&out->sent_ns.items[wait->waker_id],
                                        wait_blocked(wait).until_ns) < 0)
                                return -ENOMEM;
                }

        vector_foreach(times, &out->sent_ns)
                vector_sort(times, compare_times);
        return 0;
}

/* A time in which a member is known not to work. It may be an instant. */
struct pause {
        struct span span;
        enum share_start next; /* how the share after it starts */
        uint32_t waker_id;
};

typedef VECTOR(struct pause) pause_vector;

struct finder {
        const struct hand_overs *hand_overs;
        const struct timeline *timeline;
        bool are_ranks;
        struct rounds *out;

        /* These are as of the share that the sweep has come to. */
        uint64_t busy_until_ns;                   /* of any member */
        const struct share *longest;              /* the share that lasts until then */
        struct hashmap worked_until_ns;           /* by track */
        VECTOR(struct round_start) last_arrivals; /* wake-ups that left every member at rest */
};

static void finder_free(struct finder *finder)
{
        hashmap_free(&finder->worked_until_ns);
        vector_free(&finder->last_arrivals);
}

static int add_spin(const struct finder *finder, const struct stack_role *role, uint64_t time_ns,
                    pause_vector *pauses)
{
        enum awaited members = finder->are_ranks ? AWAITS_RANKS : AWAITS_TEAM;
        struct pause pause = { .span = { time_ns, time_ns },
                               .next = role->awaited == members ? SHARE_PASSED_BARRIER
                                                                : SHARE_SPUN };

        if (!role->is_spinning ||
            (role->awaited != members && (role->awaited != AWAITS_UNKNOWN || finder->are_ranks)))
                return 0;
        return vector_push(pauses, pause);
}

static int add_wait(const struct finder *finder, const struct wait_row *wait, pause_vector *pauses)
{
        const struct stack_role *role = timeline_wait_role(finder->timeline, wait);
        struct pause pause = { .span = wait_blocked(wait),
                               .next = SHARE_WOKEN,
                               .waker_id = wait->waker_id };

        /* A runtime that yields its CPU as it spins leaves few samples there, but many stacks. */
        if (wait->kind == WAIT_PREEMPTED)
                return add_spin(finder, role, wait->start_ns, pauses);
        if (!is_hand_over(finder->hand_overs, wait) ||
            (finder->are_ranks && role->awaited != AWAITS_RANKS))
                return 0;
        return vector_push(pauses, pause);
}

static int compare_pauses(const void *left, const void *right)
{
        const struct pause *a = left, *b = right;

        if (a->span.from_ns != b->span.from_ns)
                return COMPARE(a->span.from_ns, b->span.from_ns);
        return COMPARE(a->span.until_ns, b->span.until_ns);
}

static int list_pauses(const struct finder *finder, const struct thread_track *track,
                       pause_vector *pauses)
{
        vector_foreach(wait, &track->waits)
                if (add_wait(finder, wait, pauses) < 0)
                        return -ENOMEM;

        vector_foreach(sample, &track->samples)
                if (add_spin(finder, timeline_sample_role(finder->timeline, sample),
                             sample->time_ns, pauses) < 0)
                        return -ENOMEM;

        vector_foreach(time_ns, &finder->hand_overs->sent_ns.items[track->row.id])
                if (!finder->are_ranks &&
                    vector_push(pauses, (struct pause){ .span = { *time_ns, *time_ns },
                                                        .next = SHARE_CONTINUES }) < 0)
                        return -ENOMEM;

        vector_sort(pauses, compare_pauses);
        return 0;
}

static bool is_spin(enum share_start start)
{
        return start == SHARE_SPUN || start == SHARE_PASSED_BARRIER;
}

/* `after` is NULL for the last share of a thread. */
static int add_share(struct finder *finder, const struct thread_track *track,
                     const struct pause *before, const struct pause *after)
{
        struct span whole = { before->span.until_ns, after ? after->span.from_ns : UINT64_MAX };
        struct share share = {
                .span = span_within(whole, track->life),
                .track_id = track->row.id,
                .waker_id = before->waker_id,
                .start = before->next,
                .ends_in_waking = after && after->next == SHARE_CONTINUES,
                .borders_on_spin = is_spin(before->next) || (after && is_spin(after->next)),
        };
        if (span_ns(share.span) == 0)
                return 0;

        size_t first = thread_track_first_sample(track, share.span.from_ns + 1);
        size_t end = thread_track_first_sample(track, share.span.until_ns);
        if (first >= end && share.borders_on_spin && share.start != SHARE_WOKEN)
                return 0;

        /* The first sample after a wake-up may still be in the call that made it. */
        first += share.start == SHARE_CONTINUES;

        /* A thread may be preempted on the way into a wait or out of one, so samples tell best when
         * it was at work. One that has been woken has work ahead of it, even before it runs. */
        share.busy = (struct span){ share.span.from_ns, share.span.from_ns };
        if (end >= first + FEWEST_TELLING_SAMPLES)
                share.busy = (struct span){ track->samples.items[first].time_ns,
                                            track->samples.items[end - 1].time_ns };
        else if (share.start == SHARE_WOKEN)
                share.busy = share.span;
        if (share.start == SHARE_WOKEN)
                share.busy.from_ns = share.span.from_ns;
        return vector_push(&finder->out->shares, share);
}

static int add_shares(struct finder *finder, const struct thread_track *track)
{
        _cleanup_vector_ pause_vector pauses = { 0 };
        const struct pause *before = &(struct pause){ .next = SHARE_CONTINUES };

        int r = list_pauses(finder, track, &pauses);
        if (r < 0)
                return r;

        vector_foreach(pause, &pauses) {
                r = add_share(finder, track, before, pause);
                if (r < 0)
                        return r;

                if (pause->span.until_ns >= before->span.until_ns)
                        before = pause;
        }
        return add_share(finder, track, before, /* after= */ NULL);
}

/* Whether the thread that woke a member has been handing out work since the round began. On one
 * CPU, the first member may be done before the last is woken. */
static bool is_still_handing_out(const struct finder *finder, const struct share *share)
{
        const size_t most_preemptions = 64;
        const struct thread_track *waker = &finder->timeline->tracks.items[share->waker_id];
        size_t end = vector_count_up_to(&waker->waits, start_ns, share->span.from_ns);

        for (size_t i = end; i > 0 && end - i < most_preemptions; i--) {
                const struct wait_row *wait = &waker->waits.items[i - 1];

                if (wait_blocked(wait).until_ns <= vector_last(&finder->out->starts)->time_ns)
                        break;
                if (is_hand_over(finder->hand_overs, wait))
                        return false;
        }
        return share->waker_id != 0;
}

static int start_round(struct finder *finder, uint64_t earliest_ns, uint64_t time_ns)
{
        if (time_ns <= vector_last(&finder->out->starts)->time_ns)
                return 0;
        return vector_push(&finder->out->starts,
                           (struct round_start){ .time_ns = time_ns, .earliest_ns = earliest_ns });
}

/* A member has stopped spinning, at some time before its first sample of work. */
static int follow_spin(struct finder *finder, const struct share *share)
{
        uint64_t last_spin_ns = share->span.from_ns;
        size_t earlier = vector_count_up_to(&finder->last_arrivals, time_ns, last_spin_ns);

        if (earlier < finder->last_arrivals.count) {
                uint64_t arrival_ns = finder->last_arrivals.items[earlier].time_ns;

                return start_round(finder, arrival_ns, arrival_ns);
        }
        if (share->start == SHARE_PASSED_BARRIER)
                return start_round(finder, last_spin_ns, share->busy.from_ns);
        if (finder->busy_until_ns <= last_spin_ns)
                return start_round(finder, last_spin_ns, last_spin_ns);
        return 0;
}

/* A round starts when a member is released while the others are at rest, unless that member has yet
 * to do its share of the present round. */
static int follow_share(struct finder *finder, const struct share *share)
{
        uint64_t now_ns = share->busy.from_ns;
        bool are_all_at_rest = finder->busy_until_ns <= now_ns;
        bool has_worked = hashmap_get(&finder->worked_until_ns, share->track_id) >
                          vector_last(&finder->out->starts)->time_ns;

        if (are_all_at_rest && finder->longest && finder->longest->ends_in_waking) {
                uint64_t arrival_ns = MIN(finder->longest->span.until_ns, now_ns);

                if (vector_push(&finder->last_arrivals,
                                (struct round_start){ .time_ns = arrival_ns }) < 0)
                        return -ENOMEM;
        }

        finder->out->is_estimate |= is_spin(share->start);
        if (is_spin(share->start) && has_worked)
                return follow_spin(finder, share);
        if (share->start == SHARE_WOKEN && are_all_at_rest &&
            (has_worked || !is_still_handing_out(finder, share)))
                return start_round(finder, now_ns, now_ns);
        return 0;
}

static int compare_shares(const void *left, const void *right)
{
        const struct share *a = left, *b = right;

        return COMPARE(a->busy.from_ns, b->busy.from_ns) ?: COMPARE(a->track_id, b->track_id);
}

int rounds_find(const struct hand_overs *hand_overs, const u32_vector *track_ids, bool are_ranks,
                struct rounds *out)
{
        _cleanup_(finder_free) struct finder finder = { .hand_overs = hand_overs,
                                                        .timeline = hand_overs->timeline,
                                                        .are_ranks = are_ranks,
                                                        .out = out };
        int r;

        assert(out->starts.count == 0);

        if (vector_extend_to(&out->starts, 1) < 0)
                return -ENOMEM;

        vector_foreach(id, track_ids) {
                r = add_shares(&finder, &finder.timeline->tracks.items[*id]);
                if (r < 0)
                        return r;
        }

        vector_sort(&out->shares, compare_shares);
        vector_foreach(share, &out->shares) {
                if (span_ns(share->busy) == 0)
                        continue;

                r = follow_share(&finder, share);
                if (r < 0)
                        return r;

                if (hashmap_put(&finder.worked_until_ns, share->track_id, share->busy.until_ns) < 0)
                        return -ENOMEM;
                if (share->busy.until_ns > finder.busy_until_ns) {
                        finder.busy_until_ns = share->busy.until_ns;
                        finder.longest = share;
                }
        }
        return 0;
}
