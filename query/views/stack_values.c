#include "query/views/stack_values.h"

#include <assert.h>

#include "lib/base/clock.h"
#include "lib/base/hashmap.h"
#include "lib/control/events.h"

struct builder {
        const struct profile *profile;
        enum stack_detail detail;
        struct stack_values *values;
        u32_vector column_of_event; /* 0 for none beside the main one */
        size_t blocks_column;       /* or 0 */
        struct hashmap positions;   /* in `stacks`, plus one */
};

static void builder_free(struct builder *builder)
{
        vector_free(&builder->column_of_event);
        hashmap_free(&builder->positions);
}

static int add_event(struct builder *builder, uint32_t event_id)
{
        const struct session *session = builder->profile->session;
        const struct event_row *event = &session->events.items[event_id];
        struct stack_column column = { .name = event->name, .unit = UNIT_COUNT };

        if (event->measure_id)
                column.unit = session->measures.items[event->measure_id].unit;
        else if (event_counts_nanoseconds(event->name))
                column.unit = UNIT_SECONDS;

        builder->column_of_event.items[event_id] = builder->values->columns.count;
        return vector_push(&builder->values->columns, column);
}

static bool has_column(const struct builder *builder, uint32_t event_id)
{
        const struct profile *profile = builder->profile;

        if (!event_is_level(profile->session, event_id))
                return profile_has_flow(profile, event_id);
        return builder->detail & STACKS_WITH_LEVELS && !profile->filter->cpus.count;
}

static int choose_columns(struct builder *builder)
{
        const struct profile *profile = builder->profile;
        const struct session *session = profile->session;
        const struct measure *measure = &profile->measure;
        struct stack_values *values = builder->values;
        bool is_cpu_time =
                measure->is_told_in_samples && measure_shown_unit(measure) == UNIT_SECONDS;
        struct stack_column main = { .name = is_cpu_time ? "cpu" : measure->name,
                                     .unit = measure_shown_unit(measure) };

        if (vector_extend_to(&builder->column_of_event, session->events.count) < 0 ||
            vector_push(&values->columns, (struct stack_column){ .name = "samples" }) < 0 ||
            vector_push(&values->columns, main) < 0)
                return -ENOMEM;
        if (measure->source != SOURCE_SAMPLES)
                return 0;

        /* The event that CPU time comes from has a column too, unless that would repeat the time.
         */
        if (is_cpu_time && !event_counts_nanoseconds(profile_event_name(profile)) &&
            add_event(builder, measure->event_id) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->events.count; id++)
                if (id != measure->event_id && has_column(builder, id) &&
                    add_event(builder, id) < 0)
                        return -ENOMEM;

        uint32_t leaked_id = memory_kind_event(&heap_memory, session, MEMORY_END);
        if (!(builder->detail & STACKS_WITH_BLOCKS) || !leaked_id ||
            !has_column(builder, leaked_id))
                return 0;

        builder->blocks_column = values->columns.count;
        return vector_push(&values->columns,
                           (struct stack_column){ .name = STACK_COLUMN_LEAKED_BLOCKS });
}

/* The sample may be of any profile with the same frame filters, since those have the same calls.
 * Returns NULL if memory ran out. */
static uint64_t *values_for(struct builder *builder, const struct sample_row *sample)
{
        struct stack_values *values = builder->values;
        struct stack_key stack = { .leaf = sample->node_id,
                                   .thread_id = builder->detail & STACKS_BY_THREAD
                                                        ? sample->thread_id
                                                        : 0 };
        uint64_t key = hashmap_pair(stack.thread_id, stack.leaf);
        size_t position = hashmap_get(&builder->positions, key);

        if (!position) {
                position = values->stacks.count + 1;
                if (vector_push(&values->stacks, stack) < 0 ||
                    vector_append(&values->values, NULL, values->columns.count) < 0 ||
                    hashmap_put(&builder->positions, key, position) < 0)
                        return NULL;
        }
        return stack_values_of(values, position - 1);
}

static int add_samples(struct builder *builder)
{
        const struct profile *profile = builder->profile;

        vector_foreach(sample, &profile->samples) {
                size_t column = builder->column_of_event.items[sample->event_id];
                uint64_t *values = values_for(builder, sample);
                if (!values)
                        return -ENOMEM;

                if (column)
                        values[column] += sample->weight;
                if (sample->event_id == profile->measure.event_id) {
                        values[STACK_COLUMN_SAMPLES] += sample->count;
                        values[STACK_COLUMN_MAIN] += sample->weight;
                }
        }
        return 0;
}

/* Sums one event's weights by call. */
static int sum_flow(const struct profile *profile, enum memory_role role, u64_vector *out)
{
        uint32_t event_id = memory_kind_event(&heap_memory, profile->session, role);
        if (vector_extend_to(out, profile->calls.count) < 0)
                return -ENOMEM;

        vector_foreach(sample, &profile->samples)
                if (sample->event_id == event_id)
                        out->items[sample->node_id] += sample->weight;
        return 0;
}

/* `leaked` is a profile from the start of the recording, so it has the allocations of its blocks.
 */
static int add_blocks(struct builder *builder, const struct profile *leaked)
{
        _cleanup_vector_ u64_vector bytes = { 0 }, blocks = { 0 };

        if (sum_flow(leaked, MEMORY_ALLOCATED, &bytes) < 0 ||
            sum_flow(leaked, MEMORY_ALLOCATIONS, &blocks) < 0)
                return -ENOMEM;

        vector_foreach(sample, &leaked->samples) {
                uint64_t all_bytes = bytes.items[sample->node_id], count = sample->count;
                if (sample->event_id != leaked->measure.event_id)
                        continue;

                bool is_by_chance = measure_variance(&leaked->measure, sample) > 0 &&
                                    sample->weight != 0 && all_bytes != 0;
                if (is_by_chance)
                        count = MAX(count,
                                    (uint64_t)llround((double)sample->weight / (double)all_bytes *
                                                      (double)blocks.items[sample->node_id]));

                uint64_t *values = values_for(builder, sample);
                if (!values)
                        return -ENOMEM;
                values[builder->blocks_column] += count;
        }
        return 0;
}

static int add_level(struct builder *builder, uint32_t event_id, struct error *err)
{
        const struct session *session = builder->profile->session;
        size_t column = builder->column_of_event.items[event_id];
        bool has_blocks = builder->blocks_column &&
                          event_id == memory_kind_event(&heap_memory, session, MEMORY_END);
        struct filter filter = *builder->profile->filter;
        _cleanup_(profile_freep) struct profile *level = NULL;
        if (!column && !has_blocks)
                return 0;

        /* What is held at the end of a range does not depend on where that begins. */
        if (has_blocks && time_range_length(profile_span(builder->profile)))
                filter.from_ns = 0;
        filter.measure = (struct measure_request){ .event = session->events.items[event_id].name };

        int r = profile_new(session, &filter, &level, err);
        if (r < 0)
                return r;

        vector_foreach(sample, &level->samples) {
                if (!column || sample->event_id != event_id)
                        continue;

                uint64_t *values = values_for(builder, sample);
                if (!values)
                        return error_no_memory(err);
                values[column] += sample->weight;
        }
        return has_blocks && add_blocks(builder, level) < 0 ? error_no_memory(err) : 0;
}

int stack_values_build(const struct profile *profile, enum stack_detail detail,
                       struct stack_values *out, struct error *err)
{
        _cleanup_(builder_free) struct builder builder = { .profile = profile,
                                                           .detail = detail,
                                                           .values = out };

        assert(out->columns.count == 0);

        if (choose_columns(&builder) < 0 || add_samples(&builder) < 0)
                return error_no_memory(err);

        for (uint32_t id = 1; id < profile->session->events.count; id++) {
                int r = event_is_level(profile->session, id) ? add_level(&builder, id, err) : 0;
                if (r < 0)
                        return r;
        }

        bool has_time = out->columns.items[STACK_COLUMN_MAIN].unit == UNIT_SECONDS;
        for (size_t i = 0; has_time && i < out->stacks.count; i++) {
                uint64_t *time = &stack_values_of(out, i)[STACK_COLUMN_MAIN];
                *time = llround(profile_seconds(profile, &(struct cost){ .weight = *time }) *
                                NS_PER_S);
        }
        return 0;
}

void stack_values_free(struct stack_values *values)
{
        vector_free(&values->columns);
        vector_free(&values->stacks);
        vector_free(&values->values);
}
