#include "query/views/threads/thread_slices.h"

#include <inttypes.h>

#include "lib/base/interner.h"

enum {
        FINEST_GRAIN_NS = 1000,
        GRAINS_IN_A_MIX = 8, /* so that a long busy stretch still shows how it varies */
        MOST_STACK_LINES = 10,
};

struct cutter {
        const struct timeline *timeline;
        struct slices *slices;
        size_t room;
        slice_vector *row;
        struct interner story_keys;
        u32_vector samples_of_function;
};

static void cutter_free(struct cutter *cutter)
{
        interner_free(&cutter->story_keys);
        vector_free(&cutter->samples_of_function);
}

void slices_free(struct slices *slices)
{
        vector_foreach(row, &slices->rows)
                vector_free(row);
        vector_free(&slices->rows);
        vector_free(&slices->path);
        vector_free(&slices->stories);
        arena_free(&slices->arena);
}

/* -E2BIG once there is no more room. */
static int add_slice(struct cutter *cutter, struct slice slice)
{
        uint64_t grain_ns = cutter->slices->grain_ns, ns = span_ns(slice.span);
        struct slice *last = cutter->row->count ? vector_last(cutter->row) : NULL;
        if (ns == 0)
                return 0;

        if (last && ns < grain_ns &&
            span_ns(last->span) < (last->state == STATE_MIXED ? GRAINS_IN_A_MIX : 1) * grain_ns) {
                *last = (struct slice){ { last->span.from_ns, slice.span.until_ns },
                                        STATE_MIXED,
                                        last->track_id == slice.track_id ? slice.track_id : 0,
                                        .times = last->times };
                last->times.ns[slice.state] += ns;
                return 0;
        }

        slice.times.ns[slice.state] = ns;
        return cutter->room-- ? vector_push(cutter->row, slice) : -E2BIG;
}

/* It changes between active and spinning halfway between two samples that differ. */
static int add_running(struct cutter *cutter, const struct thread_track *track, struct span span)
{
        const struct track_sample *moments = track->samples.items;
        size_t first = thread_track_first_sample(track, span.from_ns);
        struct slice slice = { span, STATE_ACTIVE, track->row.id };
        int r = 0;

        for (size_t i = first;
             r == 0 && i < track->samples.count && moments[i].time_ns < span.until_ns; i++) {
                enum thread_state state = moments[i].is_spinning ? STATE_SPINNING : STATE_ACTIVE;

                if (i > first && state != slice.state) {
                        slice.span.until_ns = moments[i].time_ns -
                                              (moments[i].time_ns - moments[i - 1].time_ns) / 2;
                        r = add_slice(cutter, slice);
                        slice.span = (struct span){ slice.span.until_ns, span.until_ns };
                }
                slice.state = state;
        }
        return r ?: add_slice(cutter, slice);
}

static int cut_track(struct cutter *cutter, const struct thread_track *track)
{
        struct span rest = track->life;
        int r = 0;

        for (size_t i = 0; i < track->waits.count && r == 0; i++) {
                const struct wait_row *wait = &track->waits.items[i];
                struct span blocked = span_within(wait_blocked(wait), rest),
                            runnable = span_within(wait_runnable(wait), rest);
                uint64_t woken_ns = wait_blocked(wait).until_ns;
                bool shows_waker = cutter->timeline->tracks.items[wait->waker_id].is_selected &&
                                   woken_ns >= rest.from_ns && woken_ns < rest.until_ns;

                r = add_running(cutter, track,
                                span_within((struct span){ 0, wait->start_ns }, rest));
                r = r
                            ?: add_slice(cutter,
                                         (struct slice){ blocked,
                                                         wait->kind == WAIT_UNKNOWN ? STATE_UNKNOWN
                                                                                    : STATE_WAITING,
                                                         track->row.id,
                                                         .wake_up = shows_waker ? wait : NULL });
                r = r
                            ?: add_slice(cutter,
                                         (struct slice){ runnable, STATE_RUNNABLE, track->row.id,
                                                         .wake_up = shows_waker && !span_ns(blocked)
                                                                            ? wait
                                                                            : NULL });
                rest.from_ns = MAX(rest.from_ns, wait_runnable(wait).until_ns);
        }
        return r ?: add_running(cutter, track, rest);
}

static int cut_all(struct cutter *cutter, const struct critical_path *path)
{
        const struct timeline *timeline = cutter->timeline;
        int r = 0;

        for (size_t i = 0; i < timeline->order.count && r == 0; i++) {
                cutter->row = &cutter->slices->rows.items[i];
                cutter->row->count = 0;
                r = cut_track(cutter, &timeline->tracks.items[timeline->order.items[i]]);
        }

        cutter->row = &cutter->slices->path;
        cutter->row->count = 0;
        for (size_t i = 0; i < path->segments.count && r == 0; i++) {
                const struct path_segment *segment = &path->segments.items[i];

                r = segment->state == STATE_ACTIVE
                            ? add_running(cutter, &timeline->tracks.items[segment->track_id],
                                          segment->span)
                            : add_slice(cutter, (struct slice){ segment->span, segment->state,
                                                                segment->track_id });
        }
        return r;
}

static uint32_t hottest_function(struct cutter *cutter, const struct thread_track *track,
                                 struct span span)
{
        const struct profile *profile = cutter->timeline->profile;
        size_t first = thread_track_first_sample(track, span.from_ns),
               end = thread_track_first_sample(track, span.until_ns);
        uint32_t *samples = cutter->samples_of_function.items, hottest = 0;

        for (size_t i = first; i < end; i++) {
                uint32_t id = profile_location(profile, track->samples.items[i].call)->function_id;

                samples[id] += track->samples.items[i].count;
                hottest = samples[id] > samples[hottest] ? id : hottest;
        }
        for (size_t i = first; i < end; i++)
                samples[profile_location(profile, track->samples.items[i].call)->function_id] = 0;
        return hottest;
}

static const char *stack_text(const struct session *session, uint32_t node_id, struct arena *arena)
{
        _cleanup_vector_ VECTOR(char) text = { 0 };
        size_t lines = 0;

        for (; node_id; node_id = session->nodes.items[node_id].parent_id) {
                const uint32_t *range =
                        &session->first_location.items[session->nodes.items[node_id].frame_id];

                for (uint32_t i = range[0]; i < range[1] && lines <= MOST_STACK_LINES; i++) {
                        const char *name =
                                lines++ < MOST_STACK_LINES
                                        ? session->functions
                                                  .items[session->locations.items[i].function_id]
                                                  .name
                                        : "…";
                        if (vector_append(&text, name, strlen(name)) < 0 ||
                            vector_push(&text, '\n') < 0)
                                return NULL;
                }
        }
        return text.count ? arena_copy(arena, text.items, text.count - 1) : NULL;
}

static const char *object_text(const struct timeline *timeline, const struct wait_row *wait,
                               struct arena *arena)
{
        const struct object_row *object = &timeline->objects.items[wait->object_id];

        if (!wait->object_id || object->name)
                return object->name;
        return wait->kind == WAIT_FUTEX
                       ? arena_printf(arena, "0x%" PRIx64, object->address)
                       : arena_printf(arena, "%s:[%" PRIu64 "]", object->kind, object->address);
}

static int tell_story(struct cutter *cutter, const struct wait_row *wait, uint32_t *id)
{
        const struct timeline *timeline = cutter->timeline;
        const struct session *session = timeline->profile->session;
        struct arena *arena = &cutter->slices->arena;
        uint32_t key[] = { wait->kind, wait->object_id, wait->node_id, wait->waker_node_id,
                           wait->outsider_id };

        int r = interner_add(&cutter->story_keys, key, sizeof(key), id);
        ++*id;
        if (r <= 0)
                return r;

        return vector_push(
                &cutter->slices->stories,
                (struct wait_story){
                        .kind = wait_kind_name(timeline, wait),
                        .object = object_text(timeline, wait, arena),
                        .site = site_text(session, wait->node_id, arena),
                        .stack = stack_text(session, wait->node_id, arena),
                        .outsider = timeline->outsiders.items[wait->outsider_id].name,
                        .waker_site = timeline->tracks.items[wait->waker_id].is_selected
                                              ? site_text(session, wait->waker_node_id, arena)
                                              : NULL,
                });
}

/* The path may pass through threads that the filter leaves out, and nothing is told of those. */
static int describe_row(struct cutter *cutter, slice_vector *row)
{
        vector_foreach(slice, row) {
                const struct thread_track *track = &cutter->timeline->tracks.items[slice->track_id];
                size_t begun = vector_count_up_to(&track->waits, start_ns, slice->span.from_ns);

                if (!track->is_selected)
                        continue;
                if (state_times_on_cpu(&slice->times))
                        slice->function_id = hottest_function(cutter, track, slice->span);
                else if (slice->state != STATE_MIXED && begun &&
                         tell_story(cutter, &track->waits.items[begun - 1], &slice->story_id) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int slices_cut(const struct threads *threads, size_t most, struct slices *out)
{
        const struct timeline *timeline = &threads->timeline;
        _cleanup_(cutter_free) struct cutter cutter = { timeline, out, most };

        int r = vector_extend_to(&out->rows, timeline->order.count)
                        ?: vector_extend_to(&out->stories, 1);
        r = r
                    ?: vector_extend_to(&cutter.samples_of_function,
                                        timeline->profile->session->functions.count);
        while (r == 0 && (r = cut_all(&cutter, &threads->path)) == -E2BIG) {
                out->grain_ns = MAX(2 * out->grain_ns, FINEST_GRAIN_NS);
                cutter.room = MAX(most, 4 * out->rows.count + 4);
                r = 0;
        }

        vector_foreach(row, &out->rows)
                r = r ?: describe_row(&cutter, row);
        return r ?: describe_row(&cutter, &out->path);
}
