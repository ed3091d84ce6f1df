#include "query/views/threads/threads.h"

#include "lib/base/clock.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"
#include <math.h>

enum {
        SMALLEST_GROUP = 5,
        MOST_LISTED_SPANS = 3
};

void threads_free(struct threads *threads)
{
        timeline_free(&threads->timeline);
        causes_free(&threads->causes);
        critical_path_free(&threads->path);
        concurrency_free(&threads->concurrency);
        serial_free(&threads->serial);
        balance_free(&threads->balance);
        vector_free(&threads->regions);
        vector_free(&threads->lock_uses);
        vector_free(&threads->delayed);
        vector_foreach(group, &threads->groups)
                vector_free(&group->track_ids);
        vector_free(&threads->groups);
        vector_free(&threads->findings);
        vector_free(&threads->notes);
        vector_free(&threads->not_seen);
        arena_free(&threads->arena);
}

/* worker-1 and worker-12 are of one family. */
static int intern_family(struct interner *families, const struct thread_track *track,
                         uint32_t *index)
{
        size_t length = strlen(track->family);

        while (length > 1 && strchr("0123456789", track->family[length - 1]))
                length--;
        return interner_add(families, track->family, length, index);
}

/* A large family is split into groups: the short-lived threads, and the others by whether they
 * were active for up to a third of their lives, up to two thirds, or more. */
static int group_tracks(struct threads *threads)
{
        const struct timeline *timeline = &threads->timeline;
        _cleanup_(interner_free) struct interner families = { 0 };
        _cleanup_(hashmap_free) struct hashmap positions = { 0 };
        _cleanup_vector_ u32_vector sizes = { 0 };
        uint32_t family;

        vector_foreach(id, &timeline->order) {
                if (intern_family(&families, &timeline->tracks.items[*id], &family) < 0 ||
                    vector_extend_to(&sizes, family + 1) < 0)
                        return -ENOMEM;
                sizes.items[family]++;
        }

        vector_foreach(id, &timeline->order) {
                const struct thread_track *track = &timeline->tracks.items[*id];
                bool is_short = span_ns(track->life) < span_ns(timeline->range) / 4;
                uint32_t likeness = is_short ? 0
                                             : 1 + 3 * track->times.ns[STATE_ACTIVE] /
                                                               (span_ns(track->life) + 1);

                if (intern_family(&families, track, &family) < 0)
                        return -ENOMEM;

                uint64_t key = sizes.items[family] < SMALLEST_GROUP
                                       ? *id
                                       : hashmap_pair(family + 1, likeness);
                size_t position = hashmap_get(&positions, key) ?: threads->groups.count + 1;
                if (hashmap_put(&positions, key, position) < 0 ||
                    vector_extend_to(&threads->groups, position) < 0 ||
                    vector_push(&threads->groups.items[position - 1].track_ids, *id) < 0)
                        return -ENOMEM;

                state_times_add(&threads->groups.items[position - 1].times, &track->times);
                state_times_add(&threads->times, &track->times);
        }
        return 0;
}

static int add_note(struct threads *threads, const char *text)
{
        return text ? vector_push(&threads->notes, text) : -ENOMEM;
}

static double seconds(uint64_t ns)
{
        return (double)ns / NS_PER_S;
}

struct number_text threads_format_time(uint64_t ns)
{
        struct number_text out;

        if (ns < 10 * NS_PER_MS)
                snprintf(out.text, sizeof(out.text), "%.2g ms", (double)ns / NS_PER_MS);
        else
                snprintf(out.text, sizeof(out.text), "%.2f s", seconds(ns));
        return out;
}

static const char *list_unknown_spans(struct threads *threads)
{
        const uint64_t joined_gap_ns = 10 * NS_PER_MS;
        _cleanup_vector_ span_vector spans = { 0 };
        const char *text = "";

        vector_foreach(id, &threads->timeline.order)
                vector_foreach(wait, &threads->timeline.tracks.items[*id].waits) {
                        struct span span = span_within(wait_blocked(wait), threads->timeline.range);
                        if (wait->kind == WAIT_UNKNOWN && span_ns(span) > 0 &&
                            vector_push(&spans, span) < 0)
                                return NULL;
                }
        vector_sort(&spans, span_compare);

        for (size_t i = 0, listed = 0; i < spans.count && text; listed++) {
                struct span joined = spans.items[i];
                if (listed == MOST_LISTED_SPANS)
                        return arena_printf(&threads->arena, "%s and later", text);

                for (; i < spans.count && spans.items[i].from_ns <= joined.until_ns + joined_gap_ns;
                     i++)
                        joined.until_ns = MAX(joined.until_ns, spans.items[i].until_ns);
                text = arena_printf(&threads->arena, "%s%s%.3f-%.3f s", text, listed ? ", " : "",
                                    seconds(joined.from_ns), seconds(joined.until_ns));
        }
        return text;
}

/* Sampling goes on while the scheduler's events are lost, and so does the count of CPU time. */
static uint64_t find_cpu_time_ns(const struct threads *threads)
{
        const struct profile *profile = threads->timeline.profile;
        uint64_t known_ns = state_times_on_cpu(&threads->times);
        double sampled_ns = profile_seconds(profile, &profile->whole) * NS_PER_S;

        if (!profile->session->row.lost_switches || !(sampled_ns > (double)known_ns))
                return known_ns;
        return (uint64_t)fmin(sampled_ns, (double)(known_ns + threads->times.ns[STATE_UNKNOWN]));
}

static int note_unknown_time(struct threads *threads)
{
        uint64_t lost = threads->timeline.profile->session->row.lost_switches;
        uint64_t unknown_ns = threads->times.ns[STATE_UNKNOWN];
        const char *cause = "the recording was paused, or the kernel left out a switch";

        if (!lost && !unknown_ns)
                return 0;

        const char *spans = list_unknown_spans(threads);
        if (lost)
                cause = arena_printf(&threads->arena, "%llu events of the scheduler were lost",
                                     (unsigned long long)lost);
        if (!spans || !cause)
                return -ENOMEM;

        const char *text =
                arena_printf(&threads->arena, "%s; %.3f s of the threads' time is unknown%s%s",
                             cause, seconds(unknown_ns), spans[0] ? ", at " : "", spans);
        uint64_t hidden_ns = threads->cpu_ns - state_times_on_cpu(&threads->times);
        if (text && hidden_ns)
                text = arena_printf(&threads->arena,
                                    "%s; %.3f s of that was on a CPU, which only the total has",
                                    text, seconds(hidden_ns));
        return add_note(threads, text);
}

/* It is no finding, since the threads may have been given few CPUs on purpose. */
static int note_shared_cpus(struct threads *threads)
{
        uint64_t path_ns = cpu_waits_notable_ns(&threads->cpu_waits, HELD_BY_OWN_THREADS,
                                                threads->path.total_ns);
        struct longest_delay delay =
                cpu_waits_longest_delay(&threads->delayed, HELD_BY_OWN_THREADS);

        if (path_ns)
                return add_note(
                        threads,
                        arena_printf(&threads->arena,
                                     "for %s, the critical path waited for a CPU that another of "
                                     "the target's threads had",
                                     threads_format_time(path_ns).text));
        if (!delay.track)
                return 0;

        return add_note(threads,
                        arena_printf(&threads->arena,
                                     "%zu of %zu threads waited for a CPU that another of the "
                                     "target's threads had, most of all %s, for %s",
                                     delay.thread_count, threads->timeline.order.count,
                                     delay.track->label, threads_format_time(delay.ns).text));
}

static int add_notes(struct threads *threads)
{
        const struct state_times *path = &threads->path.times;

        int r = note_unknown_time(threads);
        if (r < 0)
                return r;

        r = note_shared_cpus(threads);
        if (r < 0)
                return r;

        if (threads->timeline.profile->session->runs.count > 2 &&
            threads->path.total_ns < span_ns(threads->timeline.range) / 10 * 9) {
                r = add_note(
                        threads,
                        "the critical path is of one run of the command, and the rest is of all");
                if (r < 0)
                        return r;
        }

        if (threads->timeline.own_profile) {
                r = add_note(threads,
                             "the threads' times are shown without the filters by code or by CPU");
                if (r < 0)
                        return r;
        }

        if (path->ns[STATE_UNKNOWN]) {
                r = add_note(threads, "the critical path crosses time that is unknown, so it is "
                                      "uncertain before that");
                if (r < 0)
                        return r;
        }

        if (!path->ns[STATE_SPINNING])
                return 0;
        return add_note(threads, "the critical path is uncertain: a thread on it spins, and a "
                                 "hand-over by spinning makes no wake-up to follow");
}

static int compare_shares_of_work(struct threads *threads, struct error *err)
{
        _cleanup_(hand_overs_free) struct hand_overs hand_overs = { 0 };

        int r = serial_find(&threads->timeline, &threads->concurrency, &threads->serial);
        if (r < 0)
                return r;

        r = hand_overs_find(&threads->timeline, &hand_overs);
        if (r < 0)
                return r;

        r = balance_find(&hand_overs, &threads->serial, &threads->balance);
        if (r < 0)
                return r;

        return regions_find(&hand_overs, &threads->regions, &threads->arena, err);
}

int threads_analyse(const struct profile *profile, const regex_t *spin, struct threads *out,
                    struct error *err)
{
        const struct timeline *timeline = &out->timeline;

        int r = timeline_load(profile, spin, &out->timeline, err);
        if (r < 0)
                return r;

        r = causes_find(timeline, &out->causes);
        if (r < 0)
                return r;

        r = critical_path_find(timeline, &out->path);
        if (r < 0)
                return r;

        r = concurrency_find(timeline, &out->concurrency);
        if (r < 0)
                return r;

        r = cpu_waits_find(timeline, &out->path, &out->cpu_waits, &out->delayed, err);
        if (r < 0)
                return r;

        r = lock_uses_find(timeline, &out->lock_uses);
        if (r < 0)
                return r;

        r = compare_shares_of_work(out, err);
        if (r < 0)
                return r;

        r = group_tracks(out);
        if (r < 0)
                return r;

        out->cpu_ns = find_cpu_time_ns(out);
        r = add_notes(out);
        if (r < 0)
                return r;

        r = threads_describe_scope(out);
        if (r < 0)
                return r;

        return threads_add_findings(out);
}
