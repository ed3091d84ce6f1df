#include "query/views/stack_values.h"

#include <assert.h>

#include "lib/base/clock.h"
#include "lib/base/hashmap.h"
#include "lib/control/events.h"

static int add_event(struct stack_values *values, const struct session *session, uint32_t event_id,
                     u32_vector *column_of_event)
{
        const struct event_row *event = &session->events.items[event_id];
        struct stack_column column = { .name = event->name, .unit = UNIT_COUNT };

        if (event->measure_id)
                column.unit = session->measures.items[event->measure_id].unit;
        else if (event_counts_nanoseconds(event->name))
                column.unit = UNIT_SECONDS;

        column_of_event->items[event_id] = values->columns.count;
        return vector_push(&values->columns, column);
}

static int choose_columns(const struct profile *profile, struct stack_values *values,
                          u32_vector *column_of_event)
{
        const struct session *session = profile->session;
        const struct measure *measure = &profile->measure;
        bool is_cpu_time =
                measure->is_told_in_samples && measure_shown_unit(measure) == UNIT_SECONDS;
        struct stack_column main = { .name = is_cpu_time ? "cpu" : measure->name,
                                     .unit = measure_shown_unit(measure) };

        if (vector_extend_to(column_of_event, session->events.count) < 0 ||
            vector_push(&values->columns, (struct stack_column){ .name = "samples" }) < 0 ||
            vector_push(&values->columns, main) < 0)
                return -ENOMEM;
        if (measure->source != SOURCE_SAMPLES)
                return 0;

        /* The event that CPU time comes from has a column too, unless that would repeat the time.
         */
        if (is_cpu_time && !event_counts_nanoseconds(profile_event_name(profile)) &&
            add_event(values, session, measure->event_id, column_of_event) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->events.count; id++)
                if (id != measure->event_id && !event_is_level(session, id) &&
                    add_event(values, session, id, column_of_event) < 0)
                        return -ENOMEM;
        return 0;
}

int stack_values_build(const struct profile *profile, bool by_thread, struct stack_values *out)
{
        _cleanup_vector_ u32_vector column_of_event = { 0 };
        _cleanup_(hashmap_free) struct hashmap positions = { 0 };

        assert(out->columns.count == 0);

        if (choose_columns(profile, out, &column_of_event) < 0)
                return -ENOMEM;

        bool has_time = out->columns.items[STACK_COLUMN_MAIN].unit == UNIT_SECONDS;
        vector_foreach(sample, &profile->samples) {
                struct stack_key stack = { sample->node_id, by_thread ? sample->thread_id : 0 };
                uint64_t key = hashmap_pair(stack.thread_id, stack.leaf);
                size_t position = hashmap_get(&positions, key);

                if (!position) {
                        position = out->stacks.count + 1;
                        if (vector_push(&out->stacks, stack) < 0 ||
                            vector_append(&out->values, NULL, out->columns.count) < 0 ||
                            hashmap_put(&positions, key, position) < 0)
                                return -ENOMEM;
                }

                uint64_t *values = stack_values_of(out, position - 1);
                if (column_of_event.items[sample->event_id])
                        values[column_of_event.items[sample->event_id]] += sample->weight;
                if (sample->event_id == profile->measure.event_id) {
                        values[STACK_COLUMN_SAMPLES] += sample->count;
                        values[STACK_COLUMN_MAIN] += sample->weight;
                }
        }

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
