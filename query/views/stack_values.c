#include "query/views/stack_values.h"

#include <assert.h>

#include "lib/base/clock.h"
#include "lib/base/hashmap.h"
#include "lib/base/text.h"

static int add_event(struct stack_values *values, const struct event_row *event,
                     u32_vector *column_of_event)
{
        column_of_event->items[event->id] = values->columns.count;
        return vector_push(
                &values->columns,
                (struct stack_column){ event->name, text_equal(event->name, "cpu-clock") });
}

static int choose_columns(const struct profile *profile, struct stack_values *values,
                          u32_vector *column_of_event)
{
        const struct session *session = profile->session;
        const struct event_row *own = &session->events.items[profile->event_id];
        bool has_time = !isnan(profile->seconds_per_weight);

        struct stack_column samples = { .name = "samples" };
        struct stack_column time = { .name = time_kind_name(profile->time_kind), .is_time = true };

        if (vector_extend_to(column_of_event, session->events.count) < 0 ||
            vector_push(&values->columns, samples) < 0)
                return -ENOMEM;
        if (has_time && vector_push(&values->columns, time) < 0)
                return -ENOMEM;

        /* A column for cpu-clock would only repeat the time. */
        bool has_own_column = profile->time_kind == TIME_CPU && !text_equal(own->name, "cpu-clock");
        if (has_own_column && add_event(values, own, column_of_event) < 0)
                return -ENOMEM;

        for (size_t id = 1; id < session->events.count; id++) {
                if (id == profile->event_id)
                        continue;
                if (add_event(values, &session->events.items[id], column_of_event) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int stack_values_build(const struct profile *profile, bool by_thread, struct stack_values *out)
{
        _cleanup_vector_ u32_vector column_of_event = { 0 };
        _cleanup_(hashmap_free) struct hashmap positions = { 0 };

        assert(out->columns.count == 0);

        if (choose_columns(profile, out, &column_of_event) < 0)
                return -ENOMEM;

        bool has_time = out->columns.items[STACK_COLUMN_MAIN].is_time;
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
                if (sample->event_id == profile->event_id) {
                        values[STACK_COLUMN_SAMPLES] += sample->count;
                        values[STACK_COLUMN_MAIN] += has_time ? sample->weight : 0;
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
