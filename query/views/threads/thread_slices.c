#include "query/views/threads/thread_slices.h"

#include <assert.h>

#include "lib/base/interner.h"

enum {
        FINEST_GRAIN_NS = 1000,
        GRAINS_IN_A_MIX = 8, /* so that a long busy stretch still shows how it varies */
        MOST_STACK_LINES = 10,
};

struct builder {
        const struct timeline *timeline;
        struct thread_slices *slices;
        size_t room; /* for more slices */
        slice_vector *row;
        struct interner description_keys;
        u32_vector samples_of_function;
};

static void builder_free(struct builder *builder)
{
        interner_free(&builder->description_keys);
        vector_free(&builder->samples_of_function);
}

void thread_slices_free(struct thread_slices *slices)
{
        vector_foreach(row, &slices->rows)
                vector_free(row);
        vector_free(&slices->rows);
        vector_free(&slices->path);
        vector_free(&slices->descriptions);
        arena_free(&slices->arena);
}

/* A slice that is shorter than the grain joins a short one before it. -E2BIG if there is no room.
 */
static int add_slice(struct builder *builder, struct slice slice)
{
        uint64_t grain_ns = builder->slices->grain_ns, ns = span_ns(slice.span);
        struct slice *last = builder->row->count ? vector_last(builder->row) : NULL;
        if (ns == 0)
                return 0;

        if (last && ns < grain_ns &&
            span_ns(last->span) < (last->state == STATE_MIXED ? GRAINS_IN_A_MIX : 1) * grain_ns) {
                *last = (struct slice){
                        .span = { last->span.from_ns, slice.span.until_ns },
                        .state = STATE_MIXED,
                        .track_id = last->track_id == slice.track_id ? slice.track_id : 0,
                        .times = last->times,
                };
                last->times.ns[slice.state] += ns;
                return 0;
        }

        slice.times.ns[slice.state] = ns;
        if (builder->room == 0)
                return -E2BIG;

        builder->room--;
        return vector_push(builder->row, slice);
}

/* The state changes between active and spinning halfway between two samples that differ. */
static int add_running(struct builder *builder, const struct thread_track *track, struct span span)
{
        const struct track_sample *samples = track->samples.items;
        size_t first = thread_track_first_sample(track, span.from_ns);
        struct slice slice = {
                .span = span,
                .state = STATE_ACTIVE,
                .track_id = track->row.id,
        };

        for (size_t i = first; i < track->samples.count && samples[i].time_ns < span.until_ns;
             i++) {
                enum thread_state state = samples[i].is_spinning ? STATE_SPINNING : STATE_ACTIVE;

                if (i > first && state != slice.state) {
                        slice.span.until_ns = samples[i].time_ns -
                                              (samples[i].time_ns - samples[i - 1].time_ns) / 2;
                        int r = add_slice(builder, slice);
                        if (r < 0)
                                return r;

                        slice.span = (struct span){ slice.span.until_ns, span.until_ns };
                }
                slice.state = state;
        }
        return add_slice(builder, slice);
}

/* Adds the blocked part of a wait and its runnable part, as far as they lie within `rest`. */
static int add_wait(struct builder *builder, const struct thread_track *track,
                    const struct wait_row *wait, struct span rest)
{
        struct slice blocked = {
                .span = span_within(wait_blocked(wait), rest),
                .state = wait->kind == WAIT_UNKNOWN ? STATE_UNKNOWN : STATE_WAITING,
                .track_id = track->row.id,
        };
        struct slice runnable = {
                .span = span_within(wait_runnable(wait), rest),
                .state = STATE_RUNNABLE,
                .track_id = track->row.id,
        };
        uint64_t woken_ns = wait_blocked(wait).until_ns;

        if (builder->timeline->tracks.items[wait->waker_id].is_selected &&
            woken_ns >= rest.from_ns && woken_ns < rest.until_ns) {
                if (span_ns(blocked.span) > 0)
                        blocked.wake_up = wait;
                else
                        runnable.wake_up = wait;
        }

        int r = add_slice(builder, blocked);
        if (r < 0)
                return r;

        return add_slice(builder, runnable);
}

static int cut_track(struct builder *builder, const struct thread_track *track)
{
        struct span rest = track->life;

        vector_foreach(wait, &track->waits) {
                int r = add_running(builder, track,
                                    span_within((struct span){ 0, wait->start_ns }, rest));
                if (r < 0)
                        return r;

                r = add_wait(builder, track, wait, rest);
                if (r < 0)
                        return r;

                rest.from_ns = MAX(rest.from_ns, wait_runnable(wait).until_ns);
        }
        return add_running(builder, track, rest);
}

static int cut_segment(struct builder *builder, const struct path_segment *segment)
{
        struct slice slice = {
                .span = segment->span,
                .state = segment->state,
                .track_id = segment->track_id,
        };

        if (segment->state != STATE_ACTIVE)
                return add_slice(builder, slice);
        return add_running(builder, &builder->timeline->tracks.items[segment->track_id],
                           segment->span);
}

static int cut_all(struct builder *builder, const struct critical_path *path)
{
        const struct timeline *timeline = builder->timeline;

        for (size_t i = 0; i < timeline->order.count; i++) {
                builder->row = &builder->slices->rows.items[i];
                builder->row->count = 0;

                int r = cut_track(builder, &timeline->tracks.items[timeline->order.items[i]]);
                if (r < 0)
                        return r;
        }

        builder->row = &builder->slices->path;
        builder->row->count = 0;
        vector_foreach(segment, &path->segments) {
                int r = cut_segment(builder, segment);
                if (r < 0)
                        return r;
        }
        return 0;
}

static uint32_t hottest_function(struct builder *builder, const struct thread_track *track,
                                 struct span span)
{
        const struct profile *profile = builder->timeline->profile;
        size_t first = thread_track_first_sample(track, span.from_ns);
        size_t end = thread_track_first_sample(track, span.until_ns);
        uint32_t *samples = builder->samples_of_function.items, hottest = 0;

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
                        uint32_t function_id = session->locations.items[i].function_id;
                        const char *name = lines++ < MOST_STACK_LINES
                                                   ? session->functions.items[function_id].name
                                                   : "…";
                        if (vector_append(&text, name, strlen(name)) < 0 ||
                            vector_push(&text, '\n') < 0)
                                return NULL;
                }
        }
        return text.count ? arena_copy(arena, text.items, text.count - 1) : NULL;
}

static int describe_wait(struct builder *builder, const struct wait_row *wait, uint32_t *id)
{
        const struct timeline *timeline = builder->timeline;
        const struct session *session = timeline->profile->session;
        struct arena *arena = &builder->slices->arena;
        uint32_t key[] = { wait->kind, wait->object_id, wait->node_id, wait->waker_node_id,
                           wait->outsider_id };

        int r = interner_add(&builder->description_keys, key, sizeof(key), id);
        ++*id;
        if (r <= 0)
                return r;

        struct wait_description description = {
                .kind = wait_kind_name(timeline, wait),
                .object = wait_object_text(&timeline->objects.items[wait->object_id], arena),
                .site = wait_site_text(session, wait->node_id, arena),
                .stack = stack_text(session, wait->node_id, arena),
                .outsider = timeline->outsiders.items[wait->outsider_id].name,
        };
        if (timeline->tracks.items[wait->waker_id].is_selected)
                description.waker_site = wait_site_text(session, wait->waker_node_id, arena);

        return vector_push(&builder->slices->descriptions, description);
}

/* The path may pass through threads that the filter leaves out, and those are not described. */
static int describe_row(struct builder *builder, slice_vector *row)
{
        vector_foreach(slice, row) {
                const struct thread_track *track =
                        &builder->timeline->tracks.items[slice->track_id];
                size_t begun = vector_count_up_to(&track->waits, start_ns, slice->span.from_ns);

                if (!track->is_selected)
                        continue;
                if (state_times_on_cpu(&slice->times))
                        slice->function_id = hottest_function(builder, track, slice->span);
                else if (slice->state != STATE_MIXED && begun &&
                         describe_wait(builder, &track->waits.items[begun - 1],
                                       &slice->description_id) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int thread_slices_build(const struct threads *threads, size_t most, struct thread_slices *out)
{
        const struct timeline *timeline = &threads->timeline;
        _cleanup_(builder_free) struct builder builder = { .timeline = timeline,
                                                           .slices = out,
                                                           .room = most };

        size_t function_count = timeline->profile->session->functions.count;
        int r;

        assert(out->rows.count == 0);

        if (vector_extend_to(&out->rows, timeline->order.count) < 0 ||
            vector_extend_to(&out->descriptions, 1) < 0 ||
            vector_extend_to(&builder.samples_of_function, function_count) < 0)
                return -ENOMEM;

        while ((r = cut_all(&builder, &threads->path)) == -E2BIG) {
                out->grain_ns = MAX(2 * out->grain_ns, FINEST_GRAIN_NS);
                builder.room = MAX(most, 4 * out->rows.count + 4);
        }
        if (r < 0)
                return r;

        vector_foreach(row, &out->rows) {
                r = describe_row(&builder, row);
                if (r < 0)
                        return r;
        }
        return describe_row(&builder, &out->path);
}
