#include "query/views/threads/critical_path.h"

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

/* A thread that is blocked at the end of the range was last of use when it blocked. */
static uint64_t last_busy_ns(const struct thread_track *track)
{
        size_t count = vector_count_up_to(&track->waits, start_ns, track->life.until_ns);
        const struct wait_row *wait = count ? &track->waits.items[count - 1] : NULL;

        return wait && wait_blocked(wait).until_ns >= track->life.until_ns ? wait->start_ns
                                                                           : track->life.until_ns;
}

static uint32_t find_last_track(const struct timeline *timeline)
{
        const struct session *session = timeline->profile->session;
        const struct thread_track *last = NULL;

        /* What a launched command leaves running is not what it waited for. */
        bool has_ended = false;
        vector_foreach(id, &timeline->order) {
                const struct thread_track *track = &timeline->tracks.items[*id];
                has_ended |= text_equal(session->row.mode, "launch") &&
                             track->process->pid == session->processes.items[1].pid &&
                             track->row.called_exit &&
                             track->row.start_ns < timeline->range.until_ns &&
                             !timeline->profile->filter->until_ns;
        }

        vector_foreach(id, &timeline->order) {
                const struct thread_track *track = &timeline->tracks.items[*id];
                if (has_ended && track->process->pid != session->processes.items[1].pid)
                        continue;

                if (!last || (COMPARE(last_busy_ns(track), last_busy_ns(last))
                                      ?: COMPARE(track->times.ns[STATE_ACTIVE],
                                                 last->times.ns[STATE_ACTIVE])) > 0)
                        last = track;
        }

        /* The other threads of a process that exits are only cut short. Where a signal has done
         * that to all of them, the busiest has the most to tell. */
        const struct thread_track *ender = NULL;
        vector_foreach(id, &timeline->order) {
                const struct thread_track *track = &timeline->tracks.items[*id];
                if (track->process == last->process && track->row.called_exit &&
                    (has_ended || track->row.end_ns <= timeline->range.until_ns) &&
                    (!ender || track->times.ns[STATE_ACTIVE] > ender->times.ns[STATE_ACTIVE]))
                        ender = track;
        }
        return last ? (ender ?: last)->row.id : 0;
}

struct walker {
        const struct timeline *timeline;
        struct critical_path *path;
        uint32_t track_id;
        uint64_t time_ns;
        uint64_t floor_ns; /* it goes no further back */
};

/* Moves back to `time_ns`. */
static int step_back(struct walker *walker, uint64_t time_ns, enum thread_state state,
                     uint32_t node_id)
{
        struct span span = { MAX(time_ns, walker->floor_ns), walker->time_ns };
        if (span_ns(span) == 0)
                return 0;

        walker->time_ns = span.from_ns;
        return vector_push(&walker->path->segments,
                           (struct path_segment){ span, walker->track_id, state, node_id });
}

static int step_to_waking(struct walker *walker, const struct wait_row *wait, uint32_t ending_node)
{
        return step_back(walker, wait_runnable(wait).until_ns, STATE_ACTIVE, ending_node)
                       ?: step_back(walker, wait_runnable(wait).from_ns, STATE_RUNNABLE,
                                    wait->node_id);
}

static int step_over_wait(struct walker *walker, const struct wait_row *wait)
{
        return step_back(walker, wait->start_ns,
                         wait->kind == WAIT_UNKNOWN ? STATE_UNKNOWN : STATE_WAITING, wait->node_id);
}

/* The thread that ends a process may be gone before the `last` one, which frees the memory. */
static int step_over_cleanup(struct walker *walker, const struct thread_track *ender,
                             const struct thread_track *last)
{
        struct walker cleaner = *walker;
        int r = 0;

        cleaner.track_id = last->row.id;
        cleaner.floor_ns = MAX(ender->row.end_ns, walker->floor_ns);
        for (size_t i = last->waits.count; r == 0 && i-- > 0 && cleaner.time_ns > cleaner.floor_ns;)
                r = step_to_waking(&cleaner, &last->waits.items[i], 0)
                            ?: step_over_wait(&cleaner, &last->waits.items[i]);

        r = r ?: step_back(&cleaner, 0, STATE_ACTIVE, 0);
        walker->time_ns = cleaner.time_ns;
        return r;
}

/* A thread that crashes or calls exec kills the others, and waits for them to go. What they were
 * doing until then did not hold it up. They, in turn, do wait for it. */
static bool awaits_victim(const struct timeline *timeline, const struct thread_track *track,
                          const struct wait_row *wait)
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
        while (r == 0 && walker->time_ns > walker->floor_ns) {
                const struct thread_track *track = &timeline->tracks.items[walker->track_id];
                uint32_t *count = &remaining.items[walker->track_id];

                if (track->row.end_ns < walker->time_ns) {
                        uint32_t last = last_to_end.items[track->process->id];
                        r = step_over_cleanup(walker, track, &timeline->tracks.items[last]);
                        continue;
                }

                while (*count > 0 && track->waits.items[*count - 1].start_ns > walker->time_ns)
                        --*count;
                if (*count == 0)
                        return step_back(walker, track->row.start_ns, STATE_ACTIVE, ending_node);

                const struct wait_row *wait = &track->waits.items[--*count];
                r = step_to_waking(walker, wait, ending_node);

                if (wait->waker_id && walker->time_ns >= wait_blocked(wait).until_ns &&
                    !awaits_victim(timeline, track, wait)) {
                        walker->track_id = wait->waker_id;
                        ending_node = wait->waker_node_id;
                } else {
                        r = r ?: step_over_wait(walker, wait);
                        ending_node = wait->node_id;
                }
        }
        return r;
}

struct sharing {
        const struct timeline *timeline;
        struct critical_path *path;
        struct interner keys;
        u64_vector samples; /* on the path, by track */
        u64_vector on_cpu_ns;
};

static void sharing_free(struct sharing *sharing)
{
        interner_free(&sharing->keys);
        vector_free(&sharing->samples);
        vector_free(&sharing->on_cpu_ns);
}

static int add_share(struct sharing *sharing, struct path_share share)
{
        struct critical_path *path = sharing->path;
        uint32_t key[] = { share.track_id, share.function_id, share.state }, index;

        path->by_track.items[share.track_id].ns[share.state] += share.ns;
        path->times.ns[share.state] += share.ns;
        if (share.state == STATE_RUNNABLE || share.state == STATE_UNKNOWN)
                return 0;

        int r = interner_add(&sharing->keys, key, sizeof(key), &index);
        if (r == 0)
                path->shares.items[index].ns += share.ns;
        return r > 0 ? vector_push(&path->shares, share) : r;
}

/* A thread's time on the path is split as its samples on the path are. A segment is often shorter
 * than the period, so its own samples would not do. */
static int share_segment(struct sharing *sharing, const struct path_segment *segment)
{
        const struct profile *profile = sharing->timeline->profile;
        const struct thread_track *track = &sharing->timeline->tracks.items[segment->track_id];
        uint64_t samples = sharing->samples.items[segment->track_id];

        if (segment->state != STATE_ACTIVE || samples == 0) {
                const struct location_row *site =
                        segment->state == STATE_RUNNABLE
                                ? NULL
                                : wait_site_of_node(profile->session, segment->node_id);
                return add_share(sharing, (struct path_share){
                                                  segment->track_id, site ? site->function_id : 0,
                                                  segment->state, span_ns(segment->span) });
        }

        double ns_per_sample =
                (double)sharing->on_cpu_ns.items[segment->track_id] / (double)samples;
        int r = 0;
        for (size_t i = thread_track_first_sample(track, segment->span.from_ns);
             r == 0 && i < track->samples.count &&
             track->samples.items[i].time_ns < segment->span.until_ns;
             i++) {
                const struct track_sample *moment = &track->samples.items[i];
                r = add_share(sharing, (struct path_share){
                                               segment->track_id,
                                               profile_location(profile, moment->call)->function_id,
                                               moment->is_spinning ? STATE_SPINNING : STATE_ACTIVE,
                                               (uint64_t)(moment->count * ns_per_sample) });
        }
        return r;
}

static int compare_shares(const void *left, const void *right)
{
        const struct path_share *a = left, *b = right;
        return COMPARE(b->ns, a->ns) ?: COMPARE(a->track_id, b->track_id) ?: COMPARE(a->function_id, b->function_id);
}

static int share_out(const struct timeline *timeline, struct critical_path *path)
{
        _cleanup_(sharing_free) struct sharing sharing = { timeline, path };
        size_t count = timeline->tracks.count;
        int r = vector_extend_to(&sharing.samples, count) ?: vector_extend_to(&sharing.on_cpu_ns, count) ?: vector_extend_to(&path->by_track, count);
        if (r < 0)
                return r;

        vector_foreach(segment, &path->segments) {
                const struct thread_track *track = &timeline->tracks.items[segment->track_id];

                path->total_ns += span_ns(segment->span);
                if (segment->state != STATE_ACTIVE)
                        continue;

                sharing.on_cpu_ns.items[segment->track_id] += span_ns(segment->span);
                for (size_t i = thread_track_first_sample(track, segment->span.from_ns);
                     i < track->samples.count &&
                     track->samples.items[i].time_ns < segment->span.until_ns;
                     i++)
                        sharing.samples.items[segment->track_id] += track->samples.items[i].count;
        }

        for (size_t i = 0; i < path->segments.count && r == 0; i++)
                r = share_segment(&sharing, &path->segments.items[i]);
        vector_sort(&path->shares, compare_shares);
        return r;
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

int critical_path_find(const struct timeline *timeline, struct critical_path *out)
{
        uint32_t last = find_last_track(timeline);

        int r = last ? walk_back(&(struct walker){ timeline, out, last,
                                                   timeline->tracks.items[last].life.until_ns,
                                                   timeline->range.from_ns })
                     : 0;
        for (size_t i = 0, j = out->segments.count; i + 1 < j; i++, j--) {
                struct path_segment early = out->segments.items[j - 1];
                out->segments.items[j - 1] = out->segments.items[i];
                out->segments.items[i] = early;
        }
        return r ?: share_out(timeline, out) ?: sum_by_function(out);
}
