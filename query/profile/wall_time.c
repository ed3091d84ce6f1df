#include "query/profile/wall_time.h"

#include <assert.h>

#include "lib/base/clock.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "lib/control/events.h"
#include "query/profile/timeline.h"
#include "query/profile/wait_sites.h"
#include "query/session/scheduler_frames.h"

enum {
        MOST_BUCKETS = 240
};

struct life {
        struct span span; /* within the range */
        uint32_t thread_id;
        uint64_t off_cpu_ns;
};

/* What one thread did on a CPU within the range. */
struct running {
        uint64_t ns;
        uint64_t weight; /* of its samples */
        const struct life *first;
};

struct converter {
        const struct session *session;
        const struct measure *measure;
        struct wall_time *wall;
        struct span range;
        bool is_wall;
        VECTOR(struct life) lives;
        VECTOR(struct running) running;
        struct hashmap running_of_thread; /* positions, by session_thread_key() */
        struct hashmap scheduler_nodes;   /* by parent and frame */
        struct hashmap newest_samples;    /* positions, by thread and node */

        bool splits_waits;
        VECTOR(struct object_row) objects;
        struct interner split_keys;
        u32_vector split_nodes; /* by the index of their keys */
};

static void converter_free(struct converter *converter)
{
        vector_free(&converter->lives);
        vector_free(&converter->running);
        hashmap_free(&converter->running_of_thread);
        hashmap_free(&converter->scheduler_nodes);
        hashmap_free(&converter->newest_samples);
        vector_free(&converter->objects);
        interner_free(&converter->split_keys);
        vector_free(&converter->split_nodes);
}

void wall_time_free(struct wall_time *wall)
{
        vector_free(&wall->nodes);
        vector_free(&wall->works);
        arena_free(&wall->arena);
        vector_free(&wall->samples);
}

/* Buckets are of a round size, and long enough to hold several samples. */
static uint64_t choose_bucket_ns(uint64_t duration_ns)
{
        uint64_t bucket_ns = 10 * NS_PER_MS;

        for (int step = 0; bucket_ns < duration_ns / MOST_BUCKETS; step++)
                bucket_ns = step % 3 == 1 ? bucket_ns / 2 * 5 : bucket_ns * 2;
        return bucket_ns;
}

/* This and the next two return a node's id, or 0 if memory ran out. */
static uint32_t add_node(struct converter *converter, struct node_row node, struct kernel_work work)
{
        struct wall_time *wall = converter->wall;

        node.id = converter->session->nodes.count + wall->nodes.count;
        if (vector_push(&wall->nodes, node) < 0 || vector_push(&wall->works, work) < 0)
                return 0;
        return node.id;
}

/* The node of one of the scheduler's frames under a stack. */
static uint32_t scheduler_node(struct converter *converter, uint32_t parent_id,
                               enum scheduler_frame which)
{
        uint64_t key = hashmap_pair(parent_id, which);
        uint32_t id = hashmap_get(&converter->scheduler_nodes, key);
        if (id)
                return id;

        struct node_row node = { .parent_id = parent_id,
                                 .frame_id = scheduler_frame_id(converter->session, which) };
        struct kernel_work work = { .name = scheduler_frame_name(which), .kind = WORK_OTHER };

        id = add_node(converter, node, work);
        return id && hashmap_put(&converter->scheduler_nodes, key, id) == 0 ? id : 0;
}

/* The copy of a wait's stack that stands for its system call and its object. */
static uint32_t split_node(struct converter *converter, const struct wait_row *wait)
{
        const struct session *session = converter->session;
        uint32_t key[] = { wait->node_id, wait->kind, wait->system_call_id, wait->object_id },
                 index;

        int is_new = interner_add(&converter->split_keys, key, sizeof(key), &index);
        if (is_new <= 0)
                return is_new < 0 ? 0 : converter->split_nodes.items[index];

        struct node_row node = session->nodes.items[wait->node_id];
        if (!wait->node_id)
                node.frame_id = scheduler_frame_id(session, FRAME_NO_STACK);

        struct kernel_work work = kernel_work_of_wait(session, wait);
        work.object = wait_object_text(&converter->objects.items[wait->object_id],
                                       &converter->wall->arena);

        uint32_t id = work.object || !wait->object_id ? add_node(converter, node, work) : 0;
        return id && vector_push(&converter->split_nodes, id) == 0 ? id : 0;
}

/* The waits of a thread at one stack in one bucket make one sample, however many they are. */
static int add_time(struct converter *converter, uint32_t thread_id, uint32_t node_id,
                    uint64_t time_ns, uint64_t ns)
{
        struct wall_time *wall = converter->wall;
        uint64_t bucket_ns = wall->bucket_ns, period_ns = converter->measure->period;
        uint64_t key = hashmap_pair(thread_id, node_id);
        size_t position = hashmap_get(&converter->newest_samples, key);
        if (!node_id)
                return -ENOMEM;

        if (!position ||
            wall->samples.items[position - 1].time_ns / bucket_ns != time_ns / bucket_ns) {
                struct sample_row empty = {
                        .time_ns = time_ns,
                        .thread_id = thread_id,
                        .event_id = converter->measure->event_id,
                        .node_id = node_id,
                };

                position = wall->samples.count + 1;
                if (vector_push(&wall->samples, empty) < 0 ||
                    hashmap_put(&converter->newest_samples, key, position) < 0)
                        return -ENOMEM;
        }

        struct sample_row *sample = &wall->samples.items[position - 1];
        sample->weight += ns;
        sample->count = MAX((sample->weight + period_ns / 2) / period_ns, 1);
        return 0;
}

static int add_span(struct converter *converter, const struct wait_row *wait, struct span span,
                    uint32_t node_id)
{
        struct life *life = &converter->lives.items[wait->lifetime_id];
        uint32_t thread_id = wait->thread_id ?: life->thread_id;
        uint64_t bucket_ns = converter->wall->bucket_ns;

        span = span_within(span, life->span);
        life->off_cpu_ns += span_ns(span);
        while (span_ns(span) > 0) {
                uint64_t ns = MIN(span_ns(span), bucket_ns - span.from_ns % bucket_ns);

                int r = add_time(converter, thread_id, node_id, span.from_ns, ns);
                if (r < 0)
                        return r;

                span.from_ns += ns;
        }
        return 0;
}

static int take_lifetime(void *context, const void *scanned)
{
        struct converter *converter = context;
        const struct lifetime_row *row = scanned;

        struct span span =
                span_within((struct span){ row->start_ns, row->end_ns }, converter->range);

        return vector_push(&converter->lives,
                           (struct life){ .span = span, .thread_id = row->thread_id });
}

static int take_wait(void *context, const void *scanned)
{
        struct converter *converter = context;
        const struct wait_row *wait = scanned;
        uint32_t node_id = wait->node_id;

        if (wait->kind == WAIT_UNKNOWN && !converter->is_wall)
                return 0;

        if (wait->kind == WAIT_UNKNOWN)
                node_id = scheduler_node(converter, /* parent_id= */ 0, FRAME_NOT_RECORDED);
        else if (converter->splits_waits && wait->waiting_ns)
                node_id = split_node(converter, wait);
        else if (!node_id)
                node_id = scheduler_node(converter, /* parent_id= */ 0, FRAME_NO_STACK);

        int r = add_span(converter, wait, wait_blocked(wait), node_id);
        if (r < 0)
                return r;

        if (!converter->is_wall)
                return 0;
        return add_span(converter, wait, wait_runnable(wait),
                        scheduler_node(converter, wait->node_id, FRAME_RUNNABLE));
}

static struct running *running_of(const struct converter *converter, uint32_t thread_id)
{
        size_t position = hashmap_get(&converter->running_of_thread,
                                      session_thread_key(converter->session, thread_id));
        return position ? &converter->running.items[position - 1] : NULL;
}

static int sum_running(struct converter *converter)
{
        vector_foreach(life, &converter->lives) {
                if (span_ns(life->span) <= life->off_cpu_ns)
                        continue;

                if (!running_of(converter, life->thread_id) &&
                    (vector_push(&converter->running, (struct running){ .first = life }) < 0 ||
                     hashmap_put(&converter->running_of_thread,
                                 session_thread_key(converter->session, life->thread_id),
                                 converter->running.count) < 0))
                        return -ENOMEM;
                running_of(converter, life->thread_id)->ns +=
                        span_ns(life->span) - life->off_cpu_ns;
        }
        return 0;
}

static int take_sample(void *context, const void *scanned)
{
        struct converter *converter = context;
        struct sample_row sample = *(const struct sample_row *)scanned;
        struct running *running = running_of(converter, sample.thread_id);

        if (!running || !sample.weight || sample.event_id != converter->measure->event_id ||
            sample.time_ns < converter->range.from_ns ||
            sample.time_ns >= converter->range.until_ns)
                return 0;

        running->weight += sample.weight;
        return vector_push(&converter->wall->samples, sample);
}

/* The scheduler gives a thread's time on a CPU exactly. Its samples only decide how that time is
 * divided among functions. */
static int add_running(struct converter *converter, struct error *err)
{
        struct wall_time *wall = converter->wall;
        size_t first = wall->samples.count;

        int r = sum_running(converter);
        if (r < 0)
                return r;

        if (event_measures_time(
                    converter->session->events.items[converter->measure->event_id].name)) {
                r = session_reader_scan(converter->session->reader, TABLE_SAMPLES, take_sample,
                                        converter, err);
                if (r < 0)
                        return r;
        }

        for (size_t i = first; i < wall->samples.count; i++) {
                struct sample_row *sample = &wall->samples.items[i];
                struct running *left = running_of(converter, sample->thread_id);
                uint64_t ns = sample->weight < left->weight
                                      ? (unsigned __int128)left->ns * sample->weight / left->weight
                                      : left->ns;

                left->ns -= ns;
                left->weight -= sample->weight;
                sample->weight = ns;
        }

        /* Time is left over only in threads that have no samples. */
        vector_foreach(left, &converter->running) {
                if (!left->ns)
                        continue;

                uint32_t node_id = scheduler_node(converter, /* parent_id= */ 0, FRAME_NOT_SAMPLED);
                r = add_time(converter, left->first->thread_id, node_id, left->first->span.from_ns,
                             left->ns);
                if (r < 0)
                        return r;
        }
        return 0;
}

int wall_time_build(const struct session *session, const struct filter *filter,
                    const struct measure *measure, struct wall_time *out, struct error *err)
{
        _cleanup_(converter_free) struct converter converter = {
                .session = session,
                .measure = measure,
                .wall = out,
                .range = { filter->from_ns,
                           MIN(filter->until_ns ?: UINT64_MAX, session->row.duration_ns) },
                .is_wall = measure->source == SOURCE_LIFETIMES,
                .splits_waits = filter->splits_waits,
        };

        assert(session_has_threads(session) && measure->source != SOURCE_SAMPLES);

        out->bucket_ns = choose_bucket_ns(session->row.duration_ns);
        if (vector_extend_to(&converter.lives, 1) < 0)
                return error_no_memory(err);

        int r = session_reader_scan(session->reader, TABLE_LIFETIMES, take_lifetime, &converter,
                                    err);
        if (r < 0)
                return r;

        if (converter.splits_waits) {
                r = session_reader_load(session->reader, TABLE_OBJECTS, &converter.objects,
                                        &out->arena, err);
                if (r < 0)
                        return r;
        }

        r = session_reader_scan(session->reader, TABLE_WAITS, take_wait, &converter, err);
        if (r < 0)
                return r;

        return converter.is_wall ? add_running(&converter, err) : 0;
}

bool wall_time_is_unexplained(const struct session *session)
{
        const uint64_t shortest_ns = NS_PER_S / 4, least_ratio = 5;
        const struct session_row *row = &session->row;

        return (text_equal(row->mode, "launch") || text_equal(row->mode, "attach")) &&
               row->lost_switches == NOT_MEASURED && session->covered_ns >= shortest_ns &&
               row->cpu_time_ns < session->covered_ns / least_ratio;
}
