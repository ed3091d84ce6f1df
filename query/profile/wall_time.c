#include "query/profile/wall_time.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/control/events.h"
#include "query/profile/timeline.h"

enum {
        MOST_BUCKETS = 240,
        EVENT_ID = 1
};

/* Frames for the time that no code accounts for. */
enum pseudo_frame {
        RUNNABLE,
        NOT_SAMPLED,
        NO_STACK,
        NOT_RECORDED,
        PSEUDO_FRAME_COUNT
};

static const char *const pseudo_frame_names[PSEUDO_FRAME_COUNT] = {
        [RUNNABLE] = "[runnable]",
        [NOT_SAMPLED] = "[on a CPU, not sampled]",
        [NO_STACK] = "[waiting, no stack]",
        [NOT_RECORDED] = "[not recorded]",
};

static const struct binary_row scheduler = { .kind = BINARY_UNKNOWN, .name = "[scheduler]" };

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
        struct wall_time *wall;
        struct span range;
        bool is_wall;
        uint32_t sampled_event_id;
        uint32_t first_pseudo_frame; /* a frame */
        VECTOR(struct life) lives;
        VECTOR(struct running) running;
        struct hashmap running_of_thread; /* positions, by thread_key() */
        struct hashmap pseudo_nodes;      /* by parent and frame */
        struct hashmap newest_samples;    /* positions, by thread and node */
};

static void converter_free(struct converter *converter)
{
        vector_free(&converter->lives);
        vector_free(&converter->running);
        hashmap_free(&converter->running_of_thread);
        hashmap_free(&converter->pseudo_nodes);
        hashmap_free(&converter->newest_samples);
}

/* The copy of a session shares all else with it. */
#define OWN_VECTORS(X)                                                                             \
        X(events);                                                                                 \
        X(binaries);                                                                               \
        X(functions);                                                                              \
        X(frames);                                                                                 \
        X(nodes);                                                                                  \
        X(locations);                                                                              \
        X(first_location);                                                                         \
        X(modules);                                                                                \
        X(module_of_binary);                                                                       \
        X(counts.functions)

void wall_time_free(struct wall_time *wall)
{
        if (!wall)
                return;

#define FREE(name) vector_free(&wall->session.name)
        OWN_VECTORS(FREE);
        vector_free(&wall->samples);
        free(wall);
}

/* Gives a VECTOR() items of its own, or none if memory ran out. */
static int own_items(void *vector, size_t item_size)
{
        byte_vector shared;

        memcpy(&shared, vector, sizeof(shared));
        memset(vector, 0, sizeof(shared));
        return vector_append_sized(vector, shared.items, shared.count, item_size);
}

static int copy_session(const struct session *recorded, struct session *copy)
{
        bool has_failed = false;

        *copy = *recorded;
#define COPY(name) (has_failed |= own_items(&copy->name, sizeof(*copy->name.items)) < 0)
        OWN_VECTORS(COPY);
        return has_failed ? -ENOMEM : 0;
}

static int add_pseudo_frame(struct session *session, uint32_t binary_id, enum pseudo_frame which)
{
        struct function_row function = {
                .id = session->functions.count,
                .binary_id = binary_id,
                .name = pseudo_frame_names[which],
                .is_named = true,
        };
        struct frame_row frame = {
                .id = session->frames.count,
                .binary_id = binary_id,
                .file_offset = which,
        };
        struct location_row location = { .frame_id = frame.id, .function_id = function.id };
        struct function_count not_counted = { .calls = NOT_MEASURED,
                                              .recursive_calls = NOT_MEASURED };

        if (vector_push(&session->functions, function) < 0 ||
            vector_push(&session->frames, frame) < 0 ||
            vector_push(&session->locations, location) < 0 ||
            vector_push(&session->first_location, session->locations.count) < 0)
                return -ENOMEM;

        if (session->counts.functions.count != function.id)
                return 0;
        return vector_push(&session->counts.functions, not_counted);
}

static int add_pseudo_frames(struct session *session)
{
        struct module module = {
                .label = scheduler.name,
                .binary = &scheduler,
                .traits = binary_traits(BINARY_UNKNOWN),
                .binary_count = 1,
        };
        struct binary_row binary = scheduler;

        binary.id = session->binaries.count;
        if (vector_push(&session->binaries, binary) < 0 ||
            vector_push(&session->module_of_binary, session->modules.count) < 0 ||
            vector_push(&session->modules, module) < 0)
                return -ENOMEM;

        for (enum pseudo_frame which = 0; which < PSEUDO_FRAME_COUNT; which++) {
                int r = add_pseudo_frame(session, binary.id, which);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Buckets are of a round size, and long enough to hold several samples. */
static void replace_events(struct session *session, enum time_kind kind, uint32_t event_id)
{
        struct event_row event = {
                .id = EVENT_ID,
                .name = time_kind_title(kind),
                .period = NS_PER_S / MIN(MAX(session->row.frequency, 1), NS_PER_S),
                .lost = session->events.items[event_id].lost,
                .exact_total = NOT_MEASURED,
        };
        uint64_t bucket_ns = 10 * NS_PER_MS;

        for (int step = 0; bucket_ns < session->row.duration_ns / MOST_BUCKETS; step++)
                bucket_ns = step % 3 == 1 ? bucket_ns / 2 * 5 : bucket_ns * 2;
        session->row.bucket_ns = bucket_ns;
        session->events.items[EVENT_ID] = event;
        session->events.count = EVENT_ID + 1;
}

/* Returns the node of a pseudo-frame under a stack, or 0 if memory ran out. */
static uint32_t pseudo_node(struct converter *converter, uint32_t parent_id,
                            enum pseudo_frame which)
{
        struct session *session = &converter->wall->session;
        uint64_t key = hashmap_pair(parent_id, which);
        uint32_t known_id = hashmap_get(&converter->pseudo_nodes, key);
        if (known_id)
                return known_id;

        struct node_row node = {
                .id = session->nodes.count,
                .parent_id = parent_id,
                .frame_id = converter->first_pseudo_frame + which,
        };
        if (vector_push(&session->nodes, node) < 0 ||
            hashmap_put(&converter->pseudo_nodes, key, node.id) < 0)
                return 0;
        return node.id;
}

/* The waits of a thread at one stack in one bucket make one sample, however many they are. */
static int add_time(struct converter *converter, uint32_t thread_id, uint32_t node_id,
                    uint64_t time_ns, uint64_t ns)
{
        struct wall_time *wall = converter->wall;
        uint64_t bucket_ns = wall->session.row.bucket_ns,
                 period_ns = wall->session.events.items[EVENT_ID].period;
        uint64_t key = hashmap_pair(thread_id, node_id);
        size_t position = hashmap_get(&converter->newest_samples, key);
        if (!node_id)
                return -ENOMEM;

        if (!position ||
            wall->samples.items[position - 1].time_ns / bucket_ns != time_ns / bucket_ns) {
                struct sample_row empty = {
                        .time_ns = time_ns,
                        .thread_id = thread_id,
                        .event_id = EVENT_ID,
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

static int add_span(struct converter *converter, struct life *life, struct span span,
                    uint32_t node_id)
{
        uint64_t bucket_ns = converter->wall->session.row.bucket_ns;

        span = span_within(span, life->span);
        life->off_cpu_ns += span_ns(span);
        while (span_ns(span) > 0) {
                uint64_t ns = MIN(span_ns(span), bucket_ns - span.from_ns % bucket_ns);

                int r = add_time(converter, life->thread_id, node_id, span.from_ns, ns);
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
        struct life *life = &converter->lives.items[wait->lifetime_id];
        uint32_t node_id = wait->node_id;

        if (wait->kind == WAIT_UNKNOWN && !converter->is_wall)
                return 0;

        if (wait->kind == WAIT_UNKNOWN)
                node_id = pseudo_node(converter, /* parent_id= */ 0, NOT_RECORDED);
        else if (!node_id)
                node_id = pseudo_node(converter, /* parent_id= */ 0, NO_STACK);

        int r = add_span(converter, life, wait_blocked(wait), node_id);
        if (r < 0)
                return r;

        if (!converter->is_wall)
                return 0;
        return add_span(converter, life, wait_runnable(wait),
                        pseudo_node(converter, wait->node_id, RUNNABLE));
}

/* A thread may have several rows, and several lifetimes. */
static uint64_t thread_key(const struct converter *converter, uint32_t thread_id)
{
        const struct thread_row *thread = &converter->wall->session.threads.items[thread_id];
        return hashmap_pair(thread->process_id, thread->tid);
}

static struct running *running_of(const struct converter *converter, uint32_t thread_id)
{
        size_t position =
                hashmap_get(&converter->running_of_thread, thread_key(converter, thread_id));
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
                                 thread_key(converter, life->thread_id),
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

        if (!running || !sample.weight || sample.event_id != converter->sampled_event_id ||
            sample.time_ns < converter->range.from_ns ||
            sample.time_ns >= converter->range.until_ns)
                return 0;

        running->weight += sample.weight;
        sample.event_id = EVENT_ID;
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

        r = session_reader_scan(wall->session.reader, TABLE_SAMPLES, take_sample, converter, err);
        if (r < 0)
                return r;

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

                uint32_t node_id = pseudo_node(converter, /* parent_id= */ 0, NOT_SAMPLED);
                r = add_time(converter, left->first->thread_id, node_id, left->first->span.from_ns,
                             left->ns);
                if (r < 0)
                        return r;
        }
        return 0;
}

int wall_time_new(const struct session *recorded, const struct filter *filter, uint32_t event_id,
                  struct wall_time **out, struct error *err)
{
        if (recorded->row.lost_switches == NOT_MEASURED) {
                error_format(err, 0, "session %u has no %s: it holds only what ran on a CPU",
                             recorded->row.number, time_kind_title(filter->time_kind));
                return error_remedy(err, -ENODATA, "Record again with --threads.");
        }

        _cleanup_(wall_time_freep) struct wall_time *wall = calloc(1, sizeof(*wall));
        _cleanup_(converter_free) struct converter converter = {
                .wall = wall,
                .range = { filter->from_ns,
                           MIN(filter->until_ns ?: UINT64_MAX, recorded->row.duration_ns) },
                .is_wall = filter->time_kind == TIME_WALL,
                .sampled_event_id =
                        event_measures_time(recorded->events.items[event_id].name) ? event_id : 0,
                .first_pseudo_frame = recorded->frames.count,
        };
        if (!wall || copy_session(recorded, &wall->session) < 0 ||
            add_pseudo_frames(&wall->session) < 0 || vector_extend_to(&converter.lives, 1) < 0)
                return error_no_memory(err);
        replace_events(&wall->session, filter->time_kind, event_id);

        int r = session_reader_scan(recorded->reader, TABLE_LIFETIMES, take_lifetime, &converter,
                                    err);
        if (r < 0)
                return r;

        r = session_reader_scan(recorded->reader, TABLE_WAITS, take_wait, &converter, err);
        if (r < 0)
                return r;

        if (converter.is_wall) {
                r = add_running(&converter, err);
                if (r < 0)
                        return r;
        }

        *out = take_pointer(wall);
        return 0;
}

bool wall_time_is_unexplained(const struct session *session)
{
        const uint64_t shortest_ns = NS_PER_S / 4, least_ratio = 5;
        const struct session_row *row = &session->row;

        return (text_equal(row->mode, "launch") || text_equal(row->mode, "attach")) &&
               row->lost_switches == NOT_MEASURED && session->covered_ns >= shortest_ns &&
               row->cpu_time_ns < session->covered_ns / least_ratio;
}
