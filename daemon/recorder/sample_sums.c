#include "daemon/recorder/sample_sums.h"

#include <assert.h>

int sample_sums_add(struct sample_sums *sums, const struct sample_row *row)
{
        uint32_t index;

        /* With the room reserved first, no key is ever without its row. */
        if (vector_reserve(&sums->rows, 1) < 0)
                return -ENOMEM;

        int r = interner_add(&sums->keys, row, offsetof(struct sample_row, count), &index);
        if (r < 0)
                return r;
        if (r > 0)
                return vector_push(&sums->rows, *row);

        assert(index < sums->rows.count);
        sums->rows.items[index].count += row->count;
        sums->rows.items[index].weight += row->weight;
        return 0;
}

void sample_sums_flush(struct sample_sums *sums, struct session_writer *writer)
{
        vector_foreach(row, &sums->rows)
                session_writer_put(writer, TABLE_SAMPLES, row);

        sums->rows.count = 0;
        interner_free(&sums->keys);
}

void sample_sums_free(struct sample_sums *sums)
{
        interner_free(&sums->keys);
        vector_free(&sums->rows);
}
