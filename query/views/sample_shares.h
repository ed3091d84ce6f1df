/* How a profile's samples divide among modules, or among the reasons for truncated stacks. */
#pragma once

#include "lib/base/vector.h"

struct sample_share {
        uint32_t id;
        uint64_t samples;
        double percent; /* NAN where there are no samples at all */
};

typedef VECTOR(struct sample_share) sample_share_vector;

/* Fills an empty vector with a share for each id from 1 up, largest first. */
int sample_shares_rank(const u64_vector *samples_by_id, uint64_t all_samples,
                       sample_share_vector *out);
