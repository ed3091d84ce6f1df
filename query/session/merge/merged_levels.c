#include "query/session/merge/merged_levels.h"

static uint64_t key_of(const struct sample_row *row)
{
        return hashmap_pair(row->thread_id, row->node_id);
}

int merged_levels_load(struct loaded_file *loaded, const struct merge_plan *plan, uint32_t event_id,
                       struct error *err)
{
        _cleanup_vector_ level_row_vector rows = { 0 };
        _cleanup_vector_ level_change_vector changes = { 0 };
        uint64_t started_ns = loaded->session->row.started_ns;
        uint64_t from_ns = plan->row.started_ns - started_ns, until_ns = UINT64_MAX;

        if (time_range_end(plan->range) < session_span(loaded->session).until_ns)
                until_ns = plan->range.until_ns - started_ns;

        int r = level_load(loaded->session, event_id, &rows, err);
        if (r < 0)
                return r;
        if (level_list_changes(&rows, from_ns, until_ns, &changes) < 0)
                return error_no_memory(err);

        vector_foreach(change, &changes) {
                struct sample_row sample = { .time_ns = change->time_ns - from_ns,
                                             .thread_id = change->thread_id,
                                             .event_id = event_id,
                                             .node_id = change->node_id,
                                             .count = change->samples,
                                             .weight = change->weight };

                if (vector_push(&loaded->samples, sample) < 0)
                        return error_no_memory(err);
        }
        return 0;
}

struct restorer {
        level_row_vector rows;
        struct hashmap latest; /* by thread and stack: the position of its last row, plus one */
        struct sample_row sum;
};

static void restorer_free(struct restorer *restorer)
{
        vector_free(&restorer->rows);
        hashmap_free(&restorer->latest);
}

static int apply_change(struct restorer *restorer, struct sample_row change)
{
        size_t position = hashmap_get(&restorer->latest, key_of(&change));

        restorer->sum.time_ns = change.time_ns;
        restorer->sum.count += change.count;
        restorer->sum.weight += change.weight;
        if (position) {
                struct sample_row *before = &restorer->rows.items[position - 1];

                change.count += before->count;
                change.weight += before->weight;
                if (before->time_ns == change.time_ns) {
                        *before = change;
                        return 0;
                }
        }

        if (vector_push(&restorer->rows, change) < 0)
                return -ENOMEM;
        return hashmap_put(&restorer->latest, key_of(&change), restorer->rows.count);
}

static void end_moment(const struct restorer *restorer, bool is_peak, struct event_row *merged)
{
        if (is_peak && restorer->sum.weight <= merged->weight)
                return;

        merged->samples = restorer->sum.count;
        merged->weight = restorer->sum.weight;
}

int merged_levels_write(const struct loaded_file *loaded, uint32_t event_id,
                        struct event_row *merged, struct session_writer *writer)
{
        _cleanup_(restorer_free) struct restorer restorer = { 0 };
        bool is_peak = event_combination(loaded->session, event_id) == COMBINE_PEAK;

        vector_foreach(change, &loaded->samples) {
                if (change->event_id != event_id)
                        continue;

                if (change->time_ns > restorer.sum.time_ns)
                        end_moment(&restorer, is_peak, merged);
                if (apply_change(&restorer, *change) < 0)
                        return -ENOMEM;
        }
        end_moment(&restorer, is_peak, merged);

        vector_foreach(row, &restorer.rows) {
                row->event_id = merged->id;
                session_writer_put(writer, TABLE_SAMPLES, row);
        }
        return 0;
}
