#include "query/session/level.h"

#include "lib/base/radix_sort.h"

struct gathering {
        uint32_t event_id;
        level_row_vector *rows;
};

bool session_has_levels(const struct session *session)
{
        for (uint32_t id = 1; id < session->events.count; id++)
                if (event_is_level(session, id))
                        return true;
        return false;
}

static int gather(void *context, const void *row)
{
        const struct gathering *gathering = context;
        const struct sample_row *sample = row;

        return sample->event_id == gathering->event_id ? vector_push(gathering->rows, *sample) : 0;
}

static uint64_t time_of(const void *row)
{
        return ((const struct sample_row *)row)->time_ns;
}

static uint64_t key_of(const struct sample_row *row)
{
        return hashmap_pair(row->thread_id, row->node_id);
}

int level_load(const struct session *session, uint32_t event_id, level_row_vector *out,
               struct error *err)
{
        int r = session_reader_scan(session->reader, TABLE_SAMPLES, gather,
                                    &(struct gathering){ event_id, out }, err);
        if (r < 0)
                return r;

        return radix_sort(out, time_of, /* compare_ties= */ NULL) < 0 ? error_no_memory(err) : 0;
}

int level_rows_at(const level_row_vector *rows, uint64_t time_ns, level_row_vector *out)
{
        _cleanup_(hashmap_free) struct hashmap seen = { 0 };

        for (size_t i = vector_count_up_to(rows, time_ns, time_ns); i > 0; i--) {
                const struct sample_row *row = &rows->items[i - 1];
                if (hashmap_get(&seen, key_of(row)))
                        continue;

                if (hashmap_put(&seen, key_of(row), true) < 0 ||
                    (row->count > 0 && vector_push(out, *row) < 0))
                        return -ENOMEM;
        }
        return 0;
}

/* `latest` has the last row of each thread and stack. */
static int add_change(struct sample_row *row, struct hashmap *latest, level_change_vector *out)
{
        static const struct sample_row nothing;
        const struct sample_row *before = hashmap_get_pointer(latest, key_of(row)) ?: &nothing;
        struct level_change change = {
                .time_ns = row->time_ns,
                .thread_id = row->thread_id,
                .node_id = row->node_id,
                .samples = (int64_t)(row->count - before->count),
                .weight = (int64_t)(row->weight - before->weight),
        };

        if (hashmap_put_pointer(latest, key_of(row), row) < 0)
                return -ENOMEM;
        return vector_push(out, change);
}

int level_list_changes(const level_row_vector *rows, uint64_t from_ns, uint64_t until_ns,
                       level_change_vector *out)
{
        _cleanup_(hashmap_free) struct hashmap latest = { 0 };
        _cleanup_vector_ level_row_vector first = { 0 };

        if (level_rows_at(rows, from_ns, &first) < 0)
                return -ENOMEM;

        vector_foreach(row, &first) {
                row->time_ns = from_ns;
                if (add_change(row, &latest, out) < 0)
                        return -ENOMEM;
        }
        vector_foreach(row, rows)
                if (row->time_ns > from_ns && row->time_ns < until_ns &&
                    add_change(row, &latest, out) < 0)
                        return -ENOMEM;
        return 0;
}

int level_list_moments(const level_change_vector *changes, level_moment_vector *out)
{
        struct level_moment moment = { 0 };

        vector_foreach(change, changes) {
                moment.time_ns = change->time_ns;
                moment.weight += change->weight;
                moment.shown_weight += change->is_hidden ? 0 : change->weight;

                bool ends_moment =
                        change == vector_last(changes) || change[1].time_ns > change->time_ns;
                if (ends_moment && vector_push(out, moment) < 0)
                        return -ENOMEM;
        }
        return 0;
}

const struct level_moment *level_find_peak(const level_moment_vector *moments)
{
        const struct level_moment *peak = NULL;

        vector_foreach(moment, moments)
                if (!peak || moment->weight > peak->weight)
                        peak = moment;
        return peak;
}
