/* Self and total cost by place. The caller says what a place is: a function, a line, a module... */
#pragma once

#include "query/profile/stack_costs.h"

struct tally_row {
        uint32_t place;
        struct context context;
        struct cost self;
        struct cost total; /* a stack counts once, however often it passes through the place */

        /* A location on the line with most self cost. Without self cost, any of the place's. */
        uint32_t location;
        /* True if it is inlined wherever it has self cost. Without any, wherever it appears. */
        bool is_inlined;
};

typedef VECTOR(struct tally_row) tally_vector;

/* `places` has a number for each of the session's locations: from 1 up, or 0 to leave it out.
 * `by` is as for stack_costs_build(). Rows come in no particular order. */
int tally(const struct profile *profile, const u32_vector *places, enum dimension by,
          tally_vector *rows);
