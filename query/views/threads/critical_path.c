#include "query/views/threads/critical_path.h"

#include <assert.h>

#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "query/profile/wait_sites.h"

void critical_path_free(struct critical_path *path)
{
        vector_free(&path->segments);
        vector_free(&path->shares);
        vector_free(&path->by_function);
        vector_free(&path->by_track);
}

/* A thread that is blocked at the end of the range was last busy when it blocked. */
static uint64_t last_busy_ns(const struct thread_track *track)
{
        size_t count = vector_count_up_to(&track->waits, start_ns, track->life.until_ns);
        const struct wait_row *wait = count ? &track->waits.items[count - 1] : NULL;

        return wait && wait_blocked(wait).until_ns >= track->life.until_ns ? wait->start_ns
                                                                           : track->life.until_ns;
}

static bool is_of_first_process(const struct timeline *timeline, const struct thread_track *track)
{
        return track->process->pid == timeline->profile->session->processes.items[1].pid;
}

static bool launched_command_has_exited(const struct timeline *timeline)
{
        if (!text_equal(timeline->profile->session->row.mode, "launch") ||
            timeline->profile->filter->until_ns)
                return false;

        vector_foreach(id, &timeline->order) {
                const struct thread_track *track = &timeline->tracks.items[*id];

                if (is_of_first_process(timeline, track) && track->row.called_exit &&
                    track->row.start_ns < timeline->range.until_ns)
                        return true;
        }
        return false;
}

static bool is_busier(const struct thread_track *a, const struct thread_track *b)
{
        return a->times.ns[STATE_ACTIVE] > b->times.ns[STATE_ACTIVE];
}

static bool is_busy_later(const struct thread_track *a, const struct thread_track *b)
{
        uint64_t a_ns = last_busy_ns(a), b_ns = last_busy_ns(b);

        return a_ns > b_ns || (a_ns == b_ns && is_busier(a, b));
}

/* The track on which the path ends, or 0 if none is selected. */
static uint32_t find_last_track(const struct timeline *timeline)
{
        bool has_ended = launched_command_has_exited(timeline);
        const struct thread_track *last = NULL, *exiting = NULL;

        vector_foreach(id, &timeline->order) {
                const struct thread_track *track = &timeline->tracks.items[*id];

                /* A launched command did not wait for the processes that it left running. */
                if (has_ended && !is_of_first_process(timeline, track))
                        continue;
                if (!last || is_busy_later(track, last))
                        last = track;
        }
        if (!last)
                return 0;

        /* When a process exits, the path ends on the thread that called exit, since the others
         * were only cut short. If a signal ended all of them, it ends on the busiest. */
        vector_foreach(id, &timeline->order) {
                const struct thread_track *track = &timeline->tracks.items[*id];

                if (track->process != last->process || !track->row.called_exit)
                        continue;
                if (!has_ended && track->row.end_ns > timeline->range.until_ns)
                        continue;
                if (!exiting || is_busier(track, exiting))
                        exiting = track;
        }
        return exiting ? exiting->row.id : last->row.id;
}

struct walker {
        const struct timeline *timeline;
        struct critical_path *path;
        uint32_t track_id;
        uint64_t time_ns;
        uint64_t floor_ns; /* it goes no further back */
};

/* Moves back to `time_ns`, and adds the time that it passes as a segment. */
static int step_back(struct walker *walker, uint64_t time_ns, enum thread_state state,
                     uint32_t node_id)
{
        struct span span = { MAX(time_ns, walker->floor_ns), walker->time_ns };
        if (span_ns(span) == 0)
                return 0;

        walker->time_ns = span.from_ns;
        return vector_push(&walker->path->segments, (struct path_segment){
                                                            .span = span,
                                                            .track_id = walker->track_id,
                                                            .state = state,
                                                            .node_id = node_id,
                                                    });
}

static int step_to_waking(struct walker *walker, const struct wait_row *wait, uint32_t ending_node)
{
        int r = step_back(walker, wait_runnable(wait).until_ns, STATE_ACTIVE, ending_node);
        if (r < 0)
                return r;

        return step_back(walker, wait_runnable(wait).from_ns, STATE_RUNNABLE, wait->node_id);
}

static int step_over_wait(struct walker *walker, const struct wait_row *wait)
{
        return step_back(walker, wait->start_ns,
                         wait->kind == WAIT_UNKNOWN ? STATE_UNKNOWN : STATE_WAITING, wait->node_id);
}

/* The thread that ends a process may be gone before the `last` one, which frees the memory. */
static int step_over_cleanup(struct walker *walker, const struct thread_track *exiting,
                             const struct thread_track *last)
{
        struct walker cleanup = *walker;
        int r;

        cleanup.track_id = last->row.id;
        cleanup.floor_ns = MAX(exiting->row.end_ns, walker->floor_ns);
        for (size_t i = last->waits.count; i > 0 && cleanup.time_ns > cleanup.floor_ns; i--) {
                const struct wait_row *wait = &last->waits.items[i - 1];

                r = step_to_waking(&cleanup, wait, /* ending_node= */ 0);
                if (r < 0)
                        return r;

                r = step_over_wait(&cleanup, wait);
                if (r < 0)
                        return r;
        }

        r = step_back(&cleanup, /* time_ns= */ 0, STATE_ACTIVE, /* node_id= */ 0);
        if (r < 0)
                return r;

        walker->time_ns = cleanup.time_ns;
        return 0;
}

/* A thread that crashes or calls exec kills the others, and waits for them to go. Their earlier
 * work did not delay it, so the path does not follow that wake-up. It does follow a wake-up of a
 * killed thread by its killer. */
static bool waits_for_killed_thread(const struct timeline *timeline,
                                    const struct thread_track *track, const struct wait_row *wait)
{
        const struct thread_track *waker = &timeline->tracks.items[wait->waker_id];

        return wait->kind == WAIT_TEARDOWN && waker->process == track->process &&
               (track->row.called_exit || !waker->row.called_exit);
}

/* By the id of the process, the id of its track that ended last. */
static int find_last_to_end(const struct timeline *timeline, u32_vector *out)
{
        if (vector_extend_to(out, timeline->profile->session->processes.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < timeline->tracks.count; id++) {
                const struct thread_track *track = &timeline->tracks.items[id];
                uint32_t *last = &out->items[track->process->id];

                if (!*last || track->row.end_ns > timeline->tracks.items[*last].row.end_ns)
                        *last = id;
        }
        return 0;
}

static int walk_back(struct walker *walker)
{
        const struct timeline *timeline = walker->timeline;
        _cleanup_vector_ u32_vector remaining = { 0 }; /* waits are passed once, so the walk ends */
        _cleanup_vector_ u32_vector last_to_end = { 0 };
        uint32_t ending_node = 0;

        vector_foreach(track, &timeline->tracks)
                if (vector_push(&remaining, track->waits.count) < 0)
                        return -ENOMEM;

        int r = find_last_to_end(timeline, &last_to_end);
        if (r < 0)
                return r;

        while (walker->time_ns > walker->floor_ns) {
                const struct thread_track *track = &timeline->tracks.items[walker->track_id];
                uint32_t *count = &remaining.items[walker->track_id];

                if (track->row.end_ns < walker->time_ns) {
                        uint32_t last = last_to_end.items[track->process->id];
                        r = step_over_cleanup(walker, track, &timeline->tracks.items[last]);
                        if (r < 0)
                                return r;
                        continue;
                }

                while (*count > 0 && track->waits.items[*count - 1].start_ns > walker->time_ns)
                        --*count;
                if (*count == 0)
                        return step_back(walker, track->row.start_ns, STATE_ACTIVE, ending_node);

                const struct wait_row *wait = &track->waits.items[--*count];
                r = step_to_waking(walker, wait, ending_node);
                if (r < 0)
                        return r;

                if (wait->waker_id && walker->time_ns >= wait_blocked(wait).until_ns &&
                    !waits_for_killed_thread(timeline, track, wait)) {
                        walker->track_id = wait->waker_id;
                        ending_node = wait->waker_node_id;
                        continue;
                }

                r = step_over_wait(walker, wait);
                if (r < 0)
                        return r;
                ending_node = wait->node_id;
        }
        return 0;
}

struct attribution {
        const struct timeline *timeline;
        struct critical_path *path;
        struct interner keys;
        u64_vector samples; /* on the path, by track */
        u64_vector on_cpu_ns;
};

static void attribution_free(struct attribution *attribution)
{
        interner_free(&attribution->keys);
        vector_free(&attribution->samples);
        vector_free(&attribution->on_cpu_ns);
}

static int add_share(struct attribution *attribution, struct path_share share)
{
        struct critical_path *path = attribution->path;
        uint32_t key[] = { share.track_id, share.function_id, share.state }, index;

        path->by_track.items[share.track_id].ns[share.state] += share.ns;
        path->times.ns[share.state] += share.ns;
        if (share.state == STATE_RUNNABLE || share.state == STATE_UNKNOWN)
                return 0;

        int r = interner_add(&attribution->keys, key, sizeof(key), &index);
        if (r < 0)
                return r;
        if (r > 0)
                return vector_push(&path->shares, share);

        path->shares.items[index].ns += share.ns;
        return 0;
}

/* A thread's time on the path is split as its samples on the path are. A segment is often shorter
 * than the period, so its own samples would not do. */
static int attribute_segment(struct attribution *attribution, const struct path_segment *segment)
{
        const struct profile *profile = attribution->timeline->profile;
        const struct thread_track *track = &attribution->timeline->tracks.items[segment->track_id];
        uint64_t samples = attribution->samples.items[segment->track_id];

        if (segment->state != STATE_ACTIVE || samples == 0) {
                const struct location_row *site =
                        segment->state == STATE_RUNNABLE
                                ? NULL
                                : wait_site_of_node(profile->session, segment->node_id);
                struct path_share share = {
                        .track_id = segment->track_id,
                        .function_id = site ? site->function_id : 0,
                        .state = segment->state,
                        .ns = span_ns(segment->span),
                };

                return add_share(attribution, share);
        }

        double ns_per_sample =
                (double)attribution->on_cpu_ns.items[segment->track_id] / (double)samples;
        size_t end = thread_track_first_sample(track, segment->span.until_ns);
        for (size_t i = thread_track_first_sample(track, segment->span.from_ns); i < end; i++) {
                const struct track_sample *sample = &track->samples.items[i];
                struct path_share share = {
                        .track_id = segment->track_id,
                        .function_id = profile_location(profile, sample->call)->function_id,
                        .state = sample->is_spinning ? STATE_SPINNING : STATE_ACTIVE,
                        .ns = (uint64_t)(sample->count * ns_per_sample),
                };

                int r = add_share(attribution, share);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int compare_shares(const void *left, const void *right)
{
        const struct path_share *a = left, *b = right;

        if (a->ns != b->ns)
                return COMPARE(b->ns, a->ns);
        return COMPARE(a->track_id, b->track_id) ?: COMPARE(a->function_id, b->function_id);
}

static int attribute_path(const struct timeline *timeline, struct critical_path *path)
{
        _cleanup_(attribution_free) struct attribution attribution = { .timeline = timeline,
                                                                       .path = path };
        size_t count = timeline->tracks.count;

        if (vector_extend_to(&attribution.samples, count) < 0 ||
            vector_extend_to(&attribution.on_cpu_ns, count) < 0 ||
            vector_extend_to(&path->by_track, count) < 0)
                return -ENOMEM;

        vector_foreach(segment, &path->segments) {
                const struct thread_track *track = &timeline->tracks.items[segment->track_id];

                path->total_ns += span_ns(segment->span);
                if (segment->state != STATE_ACTIVE)
                        continue;

                attribution.on_cpu_ns.items[segment->track_id] += span_ns(segment->span);
                size_t end = thread_track_first_sample(track, segment->span.until_ns);
                for (size_t i = thread_track_first_sample(track, segment->span.from_ns); i < end;
                     i++)
                        attribution.samples.items[segment->track_id] +=
                                track->samples.items[i].count;
        }

        vector_foreach(segment, &path->segments) {
                int r = attribute_segment(&attribution, segment);
                if (r < 0)
                        return r;
        }

        vector_sort(&path->shares, compare_shares);
        return 0;
}

static int sum_by_function(struct critical_path *path)
{
        _cleanup_(hashmap_free) struct hashmap positions = { 0 };

        vector_foreach(share, &path->shares) {
                size_t position =
                        hashmap_get(&positions, share->function_id) ?: path->by_function.count + 1;
                if (vector_extend_to(&path->by_function, position) < 0 ||
                    hashmap_put(&positions, share->function_id, position) < 0)
                        return -ENOMEM;

                path->by_function.items[position - 1].function_id = share->function_id;
                path->by_function.items[position - 1].ns += share->ns;
        }

        vector_sort(&path->by_function, compare_shares);
        return 0;
}

static void reverse_segments(struct critical_path *path)
{
        for (size_t i = 0, j = path->segments.count; i + 1 < j; i++, j--) {
                struct path_segment early = path->segments.items[j - 1];

                path->segments.items[j - 1] = path->segments.items[i];
                path->segments.items[i] = early;
        }
}

int critical_path_find(const struct timeline *timeline, struct critical_path *out)
{
        uint32_t last = find_last_track(timeline);
        int r;

        assert(out->segments.count == 0);

        if (last) {
                struct walker walker = {
                        .timeline = timeline,
                        .path = out,
                        .track_id = last,
                        .time_ns = timeline->tracks.items[last].life.until_ns,
                        .floor_ns = timeline->range.from_ns,
                };

                r = walk_back(&walker);
                if (r < 0)
                        return r;
                reverse_segments(out);
        }

        r = attribute_path(timeline, out);
        if (r < 0)
                return r;

        return sum_by_function(out);
}
