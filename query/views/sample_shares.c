#include "query/views/sample_shares.h"

#include <assert.h>
#include <math.h>

static int compare_shares(const void *left, const void *right)
{
        const struct sample_share *a = left, *b = right;
        return COMPARE(b->samples, a->samples) ?: COMPARE(a->id, b->id);
}

int sample_shares_rank(const u64_vector *samples_by_id, uint64_t all_samples,
                       sample_share_vector *out)
{
        assert(out->count == 0);

        for (uint32_t id = 1; id < samples_by_id->count; id++) {
                uint64_t samples = samples_by_id->items[id];
                struct sample_share share = {
                        .id = id,
                        .samples = samples,
                        .percent =
                                all_samples ? 100.0 * (double)samples / (double)all_samples : NAN,
                };
                if (vector_push(out, share) < 0)
                        return -ENOMEM;
        }

        vector_sort(out, compare_shares);
        return 0;
}
