#include "query/profile/level.h"

#include "lib/base/radix_sort.h"

struct gathering {
        uint32_t event_id;
        level_row_vector *rows;
};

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

static int find_moments(struct level *level, const byte_vector *kept_threads)
{
        _cleanup_(hashmap_free) struct hashmap latest = { 0 };
        uint64_t weight = 0;

        vector_foreach(row, &level->rows) {
                const struct sample_row *before = hashmap_get_pointer(&latest, key_of(row));

                if (kept_threads->items[row->thread_id])
                        weight += row->weight - (before ? before->weight : 0);
                if (hashmap_put_pointer(&latest, key_of(row), row) < 0)
                        return -ENOMEM;

                bool ends_moment =
                        row == vector_last(&level->rows) || row[1].time_ns > row->time_ns;
                if (ends_moment &&
                    vector_push(&level->moments, (struct level_moment){ row->time_ns, weight }) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int level_load(const struct session *session, uint32_t event_id, const struct filter *filter,
               struct level *out, struct error *err)
{
        _cleanup_vector_ byte_vector kept_threads = { 0 };

        int r = session_reader_scan(session->reader, TABLE_SAMPLES, gather,
                                    &(struct gathering){ event_id, &out->rows }, err);
        if (r < 0)
                return r;

        if (vector_extend_to(&kept_threads, session->threads.count) < 0)
                return error_no_memory(err);
        for (uint32_t id = 1; id < session->threads.count; id++)
                kept_threads.items[id] = filter_keeps_thread(filter, session, id);

        if (radix_sort(&out->rows, time_of, /* compare_ties= */ NULL) < 0 ||
            find_moments(out, &kept_threads) < 0)
                return error_no_memory(err);
        return 0;
}

void level_free(struct level *level)
{
        vector_free(&level->rows);
        vector_free(&level->moments);
}

struct level_moment level_choose(const struct level *level, enum combination combination,
                                 const struct filter *filter)
{
        struct level_moment chosen = { 0 };

        vector_foreach(moment, &level->moments) {
                if (moment->time_ns >= (filter->until_ns ?: UINT64_MAX))
                        break;
                if (combination == COMBINE_LEVEL || moment->time_ns <= filter->from_ns ||
                    moment->weight > chosen.weight)
                        chosen = *moment;
        }
        return chosen;
}

int level_rows_at(const struct level *level, uint64_t time_ns, level_row_vector *out)
{
        _cleanup_(hashmap_free) struct hashmap seen = { 0 };

        for (size_t i = vector_count_up_to(&level->rows, time_ns, time_ns); i > 0; i--) {
                const struct sample_row *row = &level->rows.items[i - 1];
                if (hashmap_get(&seen, key_of(row)))
                        continue;

                if (hashmap_put(&seen, key_of(row), true) < 0 ||
                    (row->count > 0 && vector_push(out, *row) < 0))
                        return -ENOMEM;
        }
        return 0;
}
