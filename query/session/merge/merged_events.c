#include "query/session/merge/merged_events.h"

#include <math.h>

#include "lib/base/text.h"

enum {
        MOST_EVENTS_MERGED = 64
};

uint64_t merged_events_round(double amount)
{
        return amount < (double)INT64_MAX ? (uint64_t)(amount + 0.5) : INT64_MAX;
}

uint32_t merged_events_find(const struct merge_plan *plan, const char *name)
{
        for (uint32_t id = 1 + plan->is_by_time; id < plan->events.count; id++)
                if (text_equal(plan->events.items[id].name, name))
                        return id;
        return 0;
}

/* Row 0, which is all zero, stands for a perf event: a sampled flow that is counted. */
static const struct measure_row *measure_of(const struct planned_file *file, size_t event_id)
{
        return &file->measures[file->events[event_id].measure_id];
}

static bool is_same_event(const struct planned_file *a, size_t a_id, const struct planned_file *b,
                          size_t b_id)
{
        const struct measure_row *left = measure_of(a, a_id), *right = measure_of(b, b_id);

        return text_equal(a->events[a_id].name, b->events[b_id].name) &&
               left->unit == right->unit && left->combination == right->combination;
}

static bool all_have(const struct merge_plan *plan, const struct planned_file *owner,
                     size_t event_id)
{
        vector_foreach(file, &plan->files) {
                size_t id = 1;
                while (id < file->event_count && !is_same_event(file, id, owner, event_id))
                        id++;
                if (id == file->event_count)
                        return false;
        }
        return true;
}

static int add_event(struct merge_plan *plan, const struct planned_file *file, size_t id)
{
        struct event_row event = { .id = plan->events.count, .name = file->events[id].name };

        if (file->events[id].measure_id) {
                struct measure_row measure = *measure_of(file, id);

                /* It is exact only if it is so in every file. */
                vector_foreach(other, &plan->files)
                        for (size_t i = 1; i < other->event_count; i++)
                                if (is_same_event(other, i, file, id) &&
                                    measure_of(other, i)->noise == NOISE_SAMPLED)
                                        measure.noise = NOISE_SAMPLED;

                event.measure_id = measure.id = plan->measures.count + 1;
                if (vector_push(&plan->measures, measure) < 0)
                        return -ENOMEM;
        }
        return vector_push(&plan->events, event);
}

static int add_first_event(struct merge_plan *plan)
{
        if (vector_extend_to(&plan->events, 1) < 0)
                return -ENOMEM;
        if (plan->is_by_time)
                return vector_push(&plan->events,
                                   (struct event_row){ .id = 1, .name = "cpu-clock" });
        return add_event(plan, &plan->files.items[0], 1);
}

/* Adds those of a file's events that every file has, and notes the others. */
static int add_shared_events(struct merge_plan *plan, const struct planned_file *file)
{
        for (size_t id = 1; id < MIN(file->event_count, MOST_EVENTS_MERGED + 1); id++) {
                const char *name = file->events[id].name;
                int r = 0;

                if (merged_events_find(plan, name) ||
                    (plan->is_by_time && text_equal(name, "cpu-clock")))
                        continue;

                if (measure_of(file, id)->combination != COMBINE_FLOW && !plan->keeps_levels)
                        continue;

                if (all_have(plan, file, id))
                        r = add_event(plan, file, id);
                else if (id > 1)
                        r = merge_plan_note(plan,
                                            "the samples of %s are left out, because not every "
                                            "session has them",
                                            name);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int note_levels(struct merge_plan *plan, const struct planned_file *file)
{
        const char *names = "";

        for (size_t id = 1; names && id < MIN(file->event_count, MOST_EVENTS_MERGED + 1); id++)
                if (measure_of(file, id)->combination != COMBINE_FLOW)
                        names = arena_printf(&plan->arena, "%s%s%.64s", names, names[0] ? ", " : "",
                                             file->events[id].name);
        if (!names)
                return -ENOMEM;
        if (!names[0] || plan->keeps_levels)
                return 0;

        return merge_plan_note(plan, "levels do not add up, so these are left out: %s", names);
}

/* Says what the merged first event is, unless that is obvious. `other` is a file whose first event
 * differs from the first file's, or NULL. */
static int note_first_event(struct merge_plan *plan, const struct planned_file *other)
{
        const char *name = plan->files.items[0].events[1].name;

        if (other)
                return merge_plan_note(
                        plan,
                        "samples of %s and of %s are merged by the CPU time that they stand for",
                        name, other->events[1].name);
        if (plan->is_by_time && !text_equal(name, "cpu-clock"))
                return merge_plan_note(plan,
                                       "cpu-clock here is the CPU time that each session's samples "
                                       "of %s stand for",
                                       name);
        return 0;
}

int merged_events_plan(struct merge_plan *plan, struct error *err)
{
        const struct planned_file *first = &plan->files.items[0];
        const struct planned_file *other_event = NULL, *other_rate = NULL;
        bool is_timed = true, is_measured_alike = true;

        vector_foreach(file, &plan->files) {
                is_timed &= !file->events[1].samples ||
                            !isnan(event_seconds_per_weight(&file->row, &file->events[1]));
                is_measured_alike &= (file->row.cpu_time_ns == NOT_MEASURED) ==
                                     (first->row.cpu_time_ns == NOT_MEASURED);
                if (measure_of(file, 1)->combination != COMBINE_FLOW)
                        return error_set(
                                err, -EINVAL,
                                "%s cannot be merged: %s is a level, and does not add up over time",
                                plan->labels.items[file->input], file->events[1].name);
                if (!is_same_event(file, 1, first, 1))
                        other_event = file;
                if (file->row.frequency != first->row.frequency)
                        other_rate = file;
        }

        if (other_event && !is_timed) {
                error_format(err, 0, "samples of %s (%s) and of %s (%s) have no measure in common",
                             first->events[1].name, plan->labels.items[first->input],
                             other_event->events[1].name, plan->labels.items[other_event->input]);
                return error_remedy(err, -EINVAL, "Read them apart, or record both with one -e.");
        }

        /* A cycle is not the same time on two machines, nor in two recordings. */
        plan->is_by_time = is_timed && plan->samples &&
                           (other_event || plan->labels.count > 1 || !is_measured_alike);

        if (add_first_event(plan) < 0)
                return -ENOMEM;

        int r = note_first_event(plan, other_event);
        if (r < 0)
                return r;

        if (other_rate) {
                r = merge_plan_note(plan,
                                    "samples at %u Hz and at %u Hz are merged by %s, so shares do "
                                    "not follow their counts",
                                    first->row.frequency, other_rate->row.frequency,
                                    is_timed ? "CPU time" : "their periods");
                if (r < 0)
                        return r;
        }

        vector_foreach(file, &plan->files) {
                r = add_shared_events(plan, file);
                if (r < 0)
                        return r;

                r = note_levels(plan, file);
                if (r < 0)
                        return r;
        }
        return 0;
}
