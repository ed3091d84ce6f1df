#include "query/session/merge/loaded_file.h"

#include <assert.h>

#include "query/session/merge/merged_levels.h"

struct loader {
        struct loaded_file *loaded;
        const struct merge_plan *plan;
};

/* Turns a time in the file into one in the merge. Returns false if it is outside the range. */
static bool move_time(const struct loader *loader, uint64_t *time_ns)
{
        const struct session_row *row = &loader->loaded->session->row;
        uint64_t wall_ns = row->started_ns + MIN(*time_ns, MAX(row->duration_ns, 1) - 1);

        *time_ns = wall_ns - MIN(wall_ns, loader->plan->row.started_ns);
        return wall_ns >= loader->plan->range.since_ns &&
               wall_ns < time_range_end(loader->plan->range);
}

static int take_sample(void *context, const void *row)
{
        const struct loader *loader = context;
        struct sample_row sample = *(const struct sample_row *)row;

        if (event_is_level(loader->loaded->session, sample.event_id) ||
            !move_time(loader, &sample.time_ns))
                return 0;
        return vector_push(&loader->loaded->samples, sample);
}

static int take_stack_sum(void *context, const void *row)
{
        const struct stack_sum_row *sum = row;
        struct sample_row sample = {
                .thread_id = sum->thread_id,
                .event_id = sum->event_id,
                .node_id = sum->node_id,
                .count = sum->count,
                .weight = sum->weight,
        };

        return take_sample(context, &sample);
}

static int take_time_sum(void *context, const void *row)
{
        const struct loader *loader = context;
        struct time_sum_row sum = *(const struct time_sum_row *)row;

        if (!move_time(loader, &sum.time_ns))
                return 0;
        return vector_push(&loader->loaded->time_sums, sum);
}

static int take_time_sum_as_sample(void *context, const void *row)
{
        const struct time_sum_row *sum = row;
        struct sample_row sample = {
                .time_ns = sum->time_ns,
                .event_id = sum->event_id,
                .count = sum->count,
                .weight = sum->weight,
        };

        return take_sample(context, &sample);
}

/* For a merge that skips stacks. A part that is still live has no sums, and gives its samples. */
static int load_totals(struct loader *loader, struct error *err)
{
        struct session *session = loader->loaded->session;

        int r = session_reader_load(session->reader, TABLE_NOTES, &session->notes, &session->arena,
                                    err);
        if (r < 0)
                return r;

        r = session_reader_scan(session->reader, TABLE_TIME_SUMS, take_time_sum_as_sample, loader,
                                err);
        if (r < 0)
                return r;

        if (loader->loaded->samples.count > 0)
                return 0;
        return session_reader_scan(session->reader, TABLE_SAMPLES, take_sample, loader, err);
}

static int take_count_source(void *context, const void *row)
{
        struct loaded_file *loaded = context;
        const struct count_source_row *source = row;

        loaded->has_counts = true;
        loaded->has_probes |= source->probe_hits && source->probe_hits != NOT_MEASURED;
        return 0;
}

/* Makes each node a root, with the truncation of its stack. */
static void drop_callers(struct session *session)
{
        vector_foreach(node, &session->nodes)
                if (node->parent_id) {
                        node->truncation_id = session->nodes.items[node->parent_id].truncation_id;
                        node->parent_id = 0;
                }
}

/* Sums have no times or CPUs, so they serve only where all of a file falls into one step of time.
 */
static bool may_use_sums(const struct loader *loader, const struct time_grain *grain)
{
        uint64_t first_ns = 0, last_ns = UINT64_MAX;

        if (!loader->loaded->is_whole ||
            loader->plan->selection->needs & (NEEDS_CPUS | NEEDS_DATABASE))
                return false;

        move_time(loader, &first_ns);
        move_time(loader, &last_ns);
        return time_grain_round(grain, first_ns) == time_grain_round(grain, last_ns);
}

static int load_stacks(struct loader *loader, const struct time_grain *grain, struct error *err)
{
        struct loaded_file *loaded = loader->loaded;
        struct session_reader *reader = loaded->session->reader;

        int r = session_load_rows(loaded->session, err);
        if (r < 0)
                return r;

        for (uint32_t id = 1; loader->plan->keeps_levels && id < loaded->session->events.count;
             id++) {
                r = event_is_level(loaded->session, id)
                            ? merged_levels_load(loaded, loader->plan, id, err)
                            : 0;
                if (r < 0)
                        return r;
        }

        if (may_use_sums(loader, grain)) {
                r = session_reader_scan(reader, TABLE_STACK_SUMS, take_stack_sum, loader, err);
                if (r < 0)
                        return r;
                loaded->is_summed = loaded->samples.count > 0;
        }

        if (!loaded->is_summed)
                return session_reader_scan(reader, TABLE_SAMPLES, take_sample, loader, err);
        if (loader->plan->selection->needs & NEEDS_TIME_SUMS)
                return session_reader_scan(reader, TABLE_TIME_SUMS, take_time_sum, loader, err);
        return 0;
}

int loaded_file_read(struct loaded_file *loaded, const struct merge_plan *plan,
                     const struct planned_file *file, const struct time_grain *grain,
                     struct error *err)
{
        enum merge_needs needs = plan->selection->needs;

        assert(!loaded->session);

        int r = session_place_open(&plan->selection->places.items[file->input], file->part,
                                   &loaded->session, err);
        if (r < 0)
                return r;

        struct session *session = loaded->session;
        loaded->span = merge_plan_clip(plan, &session->row);
        loaded->is_whole =
                loaded->span.since_ns == session->row.started_ns &&
                loaded->span.until_ns == session->row.started_ns + session->row.duration_ns;

        struct loader loader = { loaded, plan };
        r = plan->skips_stacks ? load_totals(&loader, err) : load_stacks(&loader, grain, err);
        if (r < 0)
                return r;

        r = session_reader_scan(session->reader, TABLE_COUNT_SOURCES, take_count_source, loaded,
                                err);
        if (r < 0)
                return r;

        if (needs & (NEEDS_SOURCE | NEEDS_DATABASE)) {
                r = session_reader_load(session->reader, TABLE_SOURCE_LINES, &loaded->source_lines,
                                        &session->arena, err);
                if (r < 0)
                        return r;
        }
        if (needs & (NEEDS_CODE | NEEDS_DATABASE)) {
                r = session_reader_load(session->reader, TABLE_CODE, &loaded->code, &session->arena,
                                        err);
                if (r < 0)
                        return r;
        }

        /* In an interpreter, the callers decide whose the cost is. */
        if (needs & NEEDS_NO_CALLERS && !session_has_scripts(session))
                drop_callers(session);

        session_reader_free(take_pointer(session->reader));
        return 0;
}

void loaded_file_free(struct loaded_file *loaded)
{
        session_free(loaded->session);
        vector_free(&loaded->samples);
        vector_free(&loaded->time_sums);
        vector_free(&loaded->source_lines);
        vector_free(&loaded->code);
        *loaded = (struct loaded_file){ 0 };
}
