/* Time in which one thread worked alone, other than to finish its share of a round. */
#pragma once

#include "query/views/threads/concurrency.h"

struct serial {
        uint64_t ns;
        uint32_t track_id; /* the thread and the function with most of that time */
        uint32_t function_id;
        VECTOR(byte_vector) samples; /* by track: which of its samples were taken in that time */
};

/* `out` starts zeroed, and needs serial_free() in any case. Returns 0 or -ENOMEM. */
int serial_find(const struct timeline *timeline, const struct concurrency *concurrency,
                struct serial *out);
void serial_free(struct serial *serial);
