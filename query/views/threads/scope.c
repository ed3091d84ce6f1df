/* What the findings rest on, and what they cannot see. Without these, having no finding would read
 * as having no problem. */

#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/views/threads/threads.h"

/* What the teams and the regions add up to. */
struct compared {
        size_t ranks;
        size_t loners; /* busy threads with nobody to be compared with */
        uint64_t rounds;
        uint64_t longest_ns;
        uint64_t unclear_ns;
        bool lacks_ranks;   /* some had too little work to count */
        bool lacks_workers; /* a region of some length was not seen to have all of its pool */
};

static void add_imbalance(struct compared *compared, const struct imbalance *imbalance)
{
        compared->rounds += imbalance->rounds;
        compared->longest_ns += imbalance->longest_ns;
        compared->unclear_ns += imbalance->unclear_ns;
}

static struct compared sum_compared(const struct threads *threads)
{
        struct compared compared = { 0 };

        vector_foreach(team, &threads->balance.teams) {
                const struct thread_track *first =
                        &threads->timeline.tracks.items[team->track_ids.items[0]];

                add_imbalance(&compared, &team->imbalance);
                compared.lacks_ranks |=
                        team->is_of_ranks &&
                        imbalance_lacks_members(&team->imbalance, team->track_ids.count);
                if (team->is_of_ranks)
                        compared.ranks += team->imbalance.rounds ? team->track_ids.count : 0;
                else if (!team->imbalance.rounds &&
                         first->times.ns[STATE_ACTIVE] > threads->times.ns[STATE_ACTIVE] / 10)
                        compared.loners++;
        }
        vector_foreach(region, &threads->regions) {
                add_imbalance(&compared, &region->imbalance);
                compared.lacks_workers |=
                        region->wall_ns > threads->concurrency.known_ns / 20 &&
                        imbalance_lacks_members(&region->imbalance, region->pool_size);
        }
        return compared;
}

/* Appends ", 3 locks" unless there are none. Returns NULL if memory ran out, or if `text` is NULL.
 */
static const char *list_count(struct arena *arena, const char *text, uint64_t count,
                              const char *noun)
{
        if (!text || !count)
                return text;
        return arena_printf(arena, "%s%s%s %s%s", text, text[0] ? ", " : "",
                            format_integer(count).text, noun, count > 1 ? "s" : "");
}

static const char *describe_checks(struct threads *threads, const struct compared *compared)
{
        struct arena *arena = &threads->arena;
        size_t locks = 0;

        vector_foreach(cause, &threads->causes.list)
                locks += text_equal(cause->kind, "lock");

        const char *seen = list_count(arena, "", threads->timeline.order.count, "thread");
        seen = list_count(arena, seen, compared->ranks, "MPI rank");
        seen = list_count(arena, seen, threads->regions.count, "OpenMP region");
        seen = list_count(arena, seen, compared->rounds, "round");
        seen = list_count(arena, seen, locks, "contended lock");
        if (!seen)
                return NULL;

        return arena_printf(
                arena,
                "%s over %s, for %slock contention, spinning, thread churn, and waits for "
                "a CPU",
                seen, format_seconds((double)threads->concurrency.known_ns / NS_PER_S).text,
                compared->longest_ns ? "imbalance, serial phases, " : "");
}

static int add_blind_spots(struct threads *threads, const struct compared *compared)
{
        const struct timeline *timeline = &threads->timeline;
        const struct profile *profile = timeline->profile;
        bool has_code = profile->session->row.stores_source;
        size_t alive = 0;

        for (uint32_t id = 1; id < timeline->tracks.count; id++)
                alive += span_ns(timeline->tracks.items[id].life) > 0;

        const struct {
                bool applies;
                const char *text;
        } spots[] = {
                { alive > timeline->order.count, "the threads that the filters leave out" },
                { threads->times.ns[STATE_UNKNOWN] > 0,
                  "what happened in the time that is unknown" },
                { compared->loners > 1 && !compared->ranks,
                  "imbalance between threads that run different code, or in different processes" },
                { compared->lacks_workers,
                  "whether the OpenMP threads that did no work in a region were in its team" },
                { compared->lacks_ranks,
                  "imbalance from ranks with next to no work, which may only hand it out" },
                { compared->unclear_ns > compared->longest_ns / 4,
                  "imbalance that changes sides in rounds that last only a few samples or time "
                  "slices" },
                { profile->trust.complete_pct < 90,
                  "regions, locks and MPI calls that are missing from truncated stacks" },
                { !has_code, "most busy waits, since --no-source keeps no code to find them in" },
                { has_code, "busy waits without a pause instruction, which --spin can name" },
                { alive > 1, "threads that slow each other through caches or memory" },
        };

        for (size_t i = 0; i < ARRAY_SIZE(spots); i++)
                if (spots[i].applies && vector_push(&threads->not_seen, spots[i].text) < 0)
                        return -ENOMEM;
        return 0;
}

int threads_describe_scope(struct threads *threads)
{
        if (!threads_can_be_judged(threads))
                return vector_push(&threads->not_seen,
                                   "how the threads work together: too little time is known");

        struct compared compared = sum_compared(threads);
        threads->looked_at = describe_checks(threads, &compared);
        if (!threads->looked_at)
                return -ENOMEM;

        return add_blind_spots(threads, &compared);
}
