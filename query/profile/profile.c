#include "query/profile/profile.h"

#include "lib/base/clock.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "lib/control/events.h"
#include "query/profile/wall_time.h"

/* What is known of a node of the session once its ancestors have been seen. */
struct node_state {
        uint32_t call;
        uint32_t truncation_id : 24;
        uint32_t matches : 7; /* a bit for each frame filter that matches some frame down to here */
        uint32_t is_in_kept_module : 1;
        uint64_t samples; /* of the profile's event, taken here, whatever the filters */
};

enum {
        BATCH_SIZE = 64,
        LOOK_AHEAD = 16
};

struct builder {
        struct profile *profile;
        byte_vector location_matches;
        VECTOR(struct node_state) nodes;
        byte_vector kept_threads;
        byte_vector kept_modules;
        struct sample_row batch[BATCH_SIZE];
        size_t batch_count;
};

static void builder_free(struct builder *builder)
{
        vector_free(&builder->location_matches);
        vector_free(&builder->nodes);
        vector_free(&builder->kept_threads);
        vector_free(&builder->kept_modules);
}

static uint32_t find_event(const struct session *session, const char *name)
{
        for (uint32_t id = 1; id < session->events.count; id++)
                if (text_equal(session->events.items[id].name, name))
                        return id;
        return 0;
}

static int choose_events(struct profile *profile, struct error *err)
{
        const struct session *session = profile->session;
        const char *asked = profile->filter->event;
        struct event_type type;

        profile->event_id =
                asked ? find_event(session, event_type_find(asked, &type) ? type.name : asked) : 1;
        if (!profile->event_id) {
                error_format(err, 0, "this session has no samples of '%s'", asked);
                return error_remedy(err, -ENOENT, "`hotline info` lists its events, such as %s.",
                                    session->events.items[1].name);
        }
        profile->cycles_id = find_event(session, "cycles");
        profile->instructions_id = find_event(session, "instructions");

        profile->seconds_per_weight =
                event_seconds_per_weight(&session->row, &session->events.items[profile->event_id]);
        return 0;
}

static uint8_t match_text(const struct filter *filter, const char *text)
{
        uint8_t matches = 0;

        for (int i = 0; i < FRAME_FILTER_COUNT; i++)
                matches |= (filter->patterns[i] && pattern_matches(filter->patterns[i], text)) << i;
        return matches;
}

static int match_locations(struct builder *builder)
{
        const struct session *session = builder->profile->session;
        const struct filter *filter = builder->profile->filter;
        _cleanup_vector_ byte_vector modules = { 0 };
        _cleanup_vector_ byte_vector functions = { 0 };
        _cleanup_vector_ byte_vector files = { 0 };

        if (vector_extend_to(&modules, session->modules.count) < 0 ||
            vector_extend_to(&functions, session->functions.count) < 0 ||
            vector_extend_to(&files, session->files.count) < 0 ||
            vector_extend_to(&builder->location_matches, session->locations.count) < 0)
                return -ENOMEM;

        for (size_t id = 1; id < modules.count; id++)
                modules.items[id] = match_text(filter, session->modules.items[id].label) |
                                    match_text(filter, session->modules.items[id].binary->path);
        for (size_t id = 1; id < functions.count; id++)
                functions.items[id] = match_text(filter, session->functions.items[id].name) |
                                      modules.items[session_module_id(session, id)];
        for (size_t id = 1; id < files.count; id++)
                files.items[id] = match_text(filter, session->files.items[id].path);

        for (size_t i = 0; i < session->locations.count; i++)
                builder->location_matches.items[i] =
                        functions.items[session->locations.items[i].function_id] |
                        files.items[session->locations.items[i].file_id];
        return 0;
}

static int add_calls(struct builder *builder, uint32_t frame_id, struct node_state *state)
{
        struct profile *profile = builder->profile;
        const struct filter *filter = profile->filter;
        const uint32_t *first_location = profile->session->first_location.items;
        uint32_t end = first_location[frame_id + 1],
                 innermost = filter->without_inlines ? end - 1 : first_location[frame_id];

        for (uint32_t location = end; location-- > innermost;) {
                uint8_t matches = builder->location_matches.items[location];

                state->matches |= matches;
                if (matches & 1 << FILTER_HIDE ||
                    (filter->patterns[FILTER_SHOW] && !(matches & 1 << FILTER_SHOW)))
                        continue;
                if (vector_push(&profile->calls, (struct call){ state->call, location }) < 0)
                        return -ENOMEM;
                state->call = profile->calls.count - 1;
        }
        return 0;
}

/* Renumbers the calls in depth-first order, so that views walk through memory and do not leap about
 * in it. */
static int order_calls(struct builder *builder)
{
        struct profile *profile = builder->profile;
        _cleanup_vector_ __typeof__(profile->calls) calls = profile->calls;
        _cleanup_vector_ VECTOR(struct {
                uint32_t number;
                uint32_t room;
        }) places = { 0 };

        profile->calls = (__typeof__(calls)){ 0 };
        if (vector_extend_to(&places, calls.count) < 0 ||
            vector_extend_to(&profile->calls, calls.count) < 0)
                return -ENOMEM;

        /* `room` is first the number of calls under a call, and then the next number that is free
         * there. */
        for (size_t call = calls.count - 1; call > CALL_ROOT; call--)
                places.items[calls.items[call].caller].room += places.items[call].room + 1;
        places.items[CALL_ROOT].room = 1;
        for (size_t call = 1; call < calls.count; call++) {
                __typeof__(places.items) place = &places.items[call],
                                         caller = &places.items[calls.items[call].caller];

                place->number = caller->room;
                caller->room += place->room + 1;
                place->room = place->number + 1;
                profile->calls.items[place->number] =
                        (struct call){ caller->number, calls.items[call].location };
        }

        vector_foreach(node, &builder->nodes)
                node->call = places.items[node->call].number;
        return 0;
}

static int prepare(struct builder *builder)
{
        const struct session *session = builder->profile->session;
        const struct filter *filter = builder->profile->filter;

        if (match_locations(builder) < 0 ||
            vector_extend_to(&builder->profile->calls, CALL_TRUNCATED + 1) < 0 ||
            vector_extend_to(&builder->nodes, session->nodes.count) < 0 ||
            vector_extend_to(&builder->kept_threads, session->threads.count) < 0 ||
            vector_extend_to(&builder->kept_modules, session->modules.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->threads.count; id++)
                builder->kept_threads.items[id] = filter_keeps_thread(filter, session, id);
        for (uint32_t id = 1; id < session->modules.count; id++)
                builder->kept_modules.items[id] =
                        filter_keeps_module(filter, &session->modules.items[id]);

        for (uint32_t id = 1; id < session->nodes.count; id++) {
                const struct node_row *node = &session->nodes.items[id];
                struct node_state *state = &builder->nodes.items[id];

                *state = node->parent_id ? builder->nodes.items[node->parent_id]
                                         : (struct node_state){ node->truncation_id ? CALL_TRUNCATED
                                                                                    : CALL_ROOT,
                                                                node->truncation_id };
                state->is_in_kept_module =
                        !filter->modules ||
                        builder->kept_modules
                                .items[session->module_of_binary.items
                                               [session->frames.items[node->frame_id].binary_id]];
                if (add_calls(builder, node->frame_id, state) < 0)
                        return -ENOMEM;
        }
        return order_calls(builder) ?: trust_begin(&builder->profile->trust, session);
}

void profile_add_sample(const struct profile *profile, struct cost *cost,
                        const struct sample_row *sample)
{
        if (sample->event_id == profile->event_id) {
                cost->samples += sample->count;
                cost->weight += sample->weight;
        }
        if (sample->event_id == profile->cycles_id) {
                cost->cycle_samples += sample->count;
                cost->cycles += sample->weight;
        }
        if (sample->event_id == profile->instructions_id) {
                cost->instruction_samples += sample->count;
                cost->instructions += sample->weight;
        }
}

static int add_sample(struct builder *builder, struct sample_row sample)
{
        struct profile *profile = builder->profile;
        struct node_state state = builder->nodes.items[sample.node_id];

        if (sample.event_id == profile->event_id)
                builder->nodes.items[sample.node_id].samples += sample.count;

        if (!builder->kept_threads.items[sample.thread_id] || !state.is_in_kept_module ||
            !filter_keeps_moment(profile->filter, &sample))
                return 0;
        profile_add_sample(profile, &profile->whole, &sample);

        bool is_in_focus =
                !profile->filter->patterns[FILTER_FOCUS] || state.matches & 1 << FILTER_FOCUS;
        if (!is_in_focus || state.matches & 1 << FILTER_IGNORE || !call_is_step(state.call))
                return 0;
        profile_add_sample(profile, &profile->shown, &sample);

        sample.node_id = state.call;
        return vector_push(&profile->samples, sample);
}

static int add_batch(struct builder *builder)
{
        int r = 0;

        for (size_t i = 0; i < builder->batch_count && r == 0; i++)
                r = add_sample(builder, builder->batch[i]);
        builder->batch_count = 0;
        return r;
}

/* Samples come in order of time, so their nodes lie all over memory. Each waits in a batch while
 * its node is fetched. */
static int take_sample(void *context, const void *row)
{
        struct builder *builder = context;
        const struct sample_row *sample = row;

        __builtin_prefetch(&builder->nodes.items[sample->node_id]);
        builder->batch[builder->batch_count++] = *sample;
        return builder->batch_count == BATCH_SIZE ? add_batch(builder) : 0;
}

static int conclude(struct builder *builder)
{
        struct profile *profile = builder->profile;
        const struct session *session = profile->session;
        if (add_batch(builder) < 0)
                return -ENOMEM;

        for (size_t id = 1; id < session->nodes.count; id++) {
                const struct node_state *state = &builder->nodes.items[id];
                if (state->samples)
                        trust_count(&profile->trust, session, session->nodes.items[id].frame_id,
                                    state->truncation_id, state->samples);
        }
        int r = trust_conclude(&profile->trust, session, profile->event_id);
        if (session->origin.lacks_stacks) {
                const struct event_row *event = &session->events.items[profile->event_id];

                profile->shown = profile->whole = (struct cost){ event->samples, event->weight };
                profile->trust.samples = event->samples;
        }
        return r;
}

static int profile_of_samples(const struct session *session, const struct filter *filter,
                              struct profile **out, struct error *err)
{
        _cleanup_(profile_freep) struct profile *profile = calloc(1, sizeof(*profile));
        _cleanup_(builder_free) struct builder builder = { .profile = profile };
        if (!profile)
                return error_no_memory(err);
        profile->session = session;
        profile->filter = filter;
        profile->on_cpu = profile;

        int r = choose_events(profile, err);
        if (r == 0)
                r = prepare(&builder);
        if (r == 0)
                r = session_reader_scan(session->reader, TABLE_SAMPLES, take_sample, &builder, err);
        if (r == 0)
                r = conclude(&builder);
        if (r < 0)
                return r;

        *out = take_pointer(profile);
        return 0;
}

static int take_wall_time(struct profile *profile)
{
        _cleanup_(builder_free) struct builder builder = { .profile = profile };
        _cleanup_vector_ __typeof__(profile->wall_time->samples) samples =
                profile->wall_time->samples;

        profile->wall_time->samples = (__typeof__(samples)){ 0 };
        profile->session = &profile->wall_time->session;
        profile->event_id = 1;
        profile->seconds_per_weight = 1.0 / NS_PER_S;

        int r = prepare(&builder);
        for (size_t i = 0; i < samples.count && r == 0; i++)
                r = take_sample(&builder, &samples.items[i]);
        return r ?: conclude(&builder);
}

int profile_new(const struct session *session, const struct filter *filter, struct profile **out,
                struct error *err)
{
        if (filter->time_kind == TIME_CPU)
                return profile_of_samples(session, filter, out, err);

        _cleanup_(profile_freep) struct profile *profile = calloc(1, sizeof(*profile));
        if (!profile)
                return error_no_memory(err);
        profile->filter = filter;
        profile->time_kind = filter->time_kind;

        int r = profile_of_samples(session, filter, &profile->on_cpu, err);
        if (r == 0)
                r = wall_time_new(session, filter, profile->on_cpu->event_id, &profile->wall_time,
                                  err);
        if (r == 0)
                r = take_wall_time(profile);
        if (r < 0)
                return r;

        *out = take_pointer(profile);
        return 0;
}

void profile_free(struct profile *profile)
{
        if (!profile)
                return;

        vector_free(&profile->calls);
        vector_free(&profile->samples);
        trust_free(&profile->trust);
        wall_time_free(profile->wall_time);
        if (profile->on_cpu != profile)
                profile_free(profile->on_cpu);
        free(profile);
}

struct time_range profile_span(const struct profile *profile)
{
        const struct session_row *row = &profile->session->row;
        uint64_t until_ns = MIN(profile->filter->until_ns ?: UINT64_MAX, row->duration_ns);

        return (struct time_range){ row->started_ns + MIN(profile->filter->from_ns, until_ns),
                                    row->started_ns + until_ns };
}

uint64_t profile_length_ns(const struct profile *profile)
{
        struct time_range span = profile_span(profile);

        return profile->time_kind == TIME_WALL ? time_range_length(span)
                                               : session_covered_ns(profile->session, span);
}

double profile_percent(const struct profile *profile, const struct cost *cost)
{
        return profile->whole.weight ? 100.0 * (double)cost->weight / (double)profile->whole.weight
                                     : NAN;
}

double profile_seconds(const struct profile *profile, const struct cost *cost)
{
        return (double)cost->weight * profile->seconds_per_weight;
}

bool profile_change_is_plain(const struct profile *profile, bool is_total, double before_s,
                             double after_s)
{
        const double least_share = 0.1, least_s = 0.01;

        /* Samples share wall time out among code. */
        bool is_measured =
                profile->time_kind == TIME_WAIT || (profile->time_kind == TIME_WALL && is_total &&
                                                    !filter_selects_code(profile->filter));
        return is_measured &&
               fabs(after_s - before_s) > MAX(least_share * MAX(before_s, after_s), least_s);
}

/* A thread may have several rows, and is known by its process and its TID. */
static int find_context(const struct profile *profile, enum dimension by,
                        const struct sample_row *sample, struct interner *keys,
                        struct stack_costs *costs, uint32_t *index)
{
        const struct session *session = profile->session;
        const struct thread_row *thread = &session->threads.items[sample->thread_id];
        const struct cgroup_row *cgroup = session_cgroup(session, thread->id);
        struct context context = { by & (BY_PROCESS | BY_THREAD) ? thread->process_id : 0,
                                   by & BY_THREAD ? thread->id : 0, by & BY_CPU ? sample->cpu : 0,
                                   by & (BY_UNIT | BY_CONTAINER | BY_HOST) ? thread->id : 0 };
        const char *unit = by & BY_UNIT ? cgroup->unit ?: "" : "",
                   *container = by & BY_CONTAINER ? cgroup->container ?: "" : "";
        _cleanup_free_ char *key = text_format(
                "%u %u %u %zu %zu %s%s%s", context.process_id, by & BY_THREAD ? thread->tid : 0,
                context.cpu, strlen(unit), strlen(container), unit, container,
                by & BY_HOST ? session_host(session, thread->id) : "");

        int r = key ? interner_add_string(keys, key, index) : -ENOMEM;
        return r > 0 ? vector_push(&costs->contexts, context) : r;
}

/* Stacks come out in the order of their calls, which keeps those with common callers near each
 * other. */
static int sum_by_stack_alone(const struct profile *profile, struct stack_costs *out)
{
        _cleanup_vector_ u32_vector positions = { 0 };
        if (vector_extend_to(&positions, profile->calls.count) < 0 ||
            vector_extend_to(&out->contexts, profile->samples.count > 0) < 0)
                return -ENOMEM;

        vector_foreach(sample, &profile->samples)
                positions.items[sample->node_id] = true;
        for (uint32_t call = 0; call < positions.count; call++) {
                if (!positions.items[call])
                        continue;
                positions.items[call] = out->stacks.count;
                if (vector_push(&out->stacks, (struct stack_cost){ call }) < 0)
                        return -ENOMEM;
        }
        vector_foreach(sample, &profile->samples) {
                if (vector_last(&profile->samples) - sample > LOOK_AHEAD)
                        __builtin_prefetch(
                                &out->stacks.items[positions.items[sample[LOOK_AHEAD].node_id]]
                                         .cost);
                profile_add_sample(
                        profile, &out->stacks.items[positions.items[sample->node_id]].cost, sample);
        }
        return 0;
}

/* Numbers each sample's context. */
static int find_contexts(const struct profile *profile, enum dimension by,
                         struct stack_costs *costs, u32_vector *out)
{
        _cleanup_(interner_free) struct interner keys = { 0 };
        _cleanup_(hashmap_free) struct hashmap known = { 0 };
        if (vector_reserve(out, profile->samples.count) < 0)
                return -ENOMEM;

        vector_foreach(sample, &profile->samples) {
                uint64_t key = hashmap_pair(sample->thread_id, by & BY_CPU ? sample->cpu : 0);
                uint32_t position = hashmap_get(&known, key);

                if (!position && (find_context(profile, by, sample, &keys, costs, &position) < 0 ||
                                  hashmap_put(&known, key, ++position) < 0))
                        return -ENOMEM;
                out->items[out->count++] = position - 1;
        }
        return 0;
}

/* Most stacks are seen in one context only, so the first is found by its call, without hashing. */
static int sum_by_context(const struct profile *profile, const u32_vector *contexts,
                          struct stack_costs *out)
{
        _cleanup_vector_ u32_vector firsts = { 0 };
        _cleanup_(hashmap_free) struct hashmap others = { 0 };
        if (vector_extend_to(&firsts, profile->calls.count) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < contexts->count; i++) {
                const struct sample_row *sample = &profile->samples.items[i];
                uint64_t key = hashmap_pair(contexts->items[i], sample->node_id);
                uint32_t *first = &firsts.items[sample->node_id], position = *first;

                if (i + 2 * (size_t)LOOK_AHEAD < contexts->count) {
                        uint32_t soon = firsts.items[sample[LOOK_AHEAD].node_id];

                        __builtin_prefetch(&firsts.items[sample[2 * (size_t)LOOK_AHEAD].node_id]);
                        if (soon)
                                __builtin_prefetch(&out->stacks.items[soon - 1]);
                }
                if (position && out->stacks.items[position - 1].context != contexts->items[i])
                        position = hashmap_get(&others, key);
                if (!position) {
                        position = out->stacks.count + 1;
                        if (vector_push(&out->stacks, (struct stack_cost){ sample->node_id,
                                                                           contexts->items[i] }) <
                                    0 ||
                            (*first && hashmap_put(&others, key, position) < 0))
                                return -ENOMEM;
                        *first = *first ?: position;
                }
                profile_add_sample(profile, &out->stacks.items[position - 1].cost, sample);
        }
        return 0;
}

int profile_sum_stacks(const struct profile *profile, enum dimension by, struct stack_costs *out)
{
        _cleanup_vector_ u32_vector contexts = { 0 };

        if (!(by & ~BY_CODE))
                return sum_by_stack_alone(profile, out);
        return find_contexts(profile, by, out, &contexts)
                       ?: sum_by_context(profile, &contexts, out);
}

void stack_costs_free(struct stack_costs *costs)
{
        vector_free(&costs->stacks);
        vector_free(&costs->contexts);
}
