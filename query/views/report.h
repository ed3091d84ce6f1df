/* The flat profile. */
#pragma once

#include "query/profile/tally.h"

enum report_order {
        ORDER_BY_SELF,
        ORDER_BY_TOTAL,
        ORDER_BY_CALLS, /* by function only, in a session with counts */
};

/* Fills an empty vector, hottest first. By process alone, it has the processes without samples too,
 * and by function those that were counted. */
int report_build(const struct profile *profile, enum dimension by, enum report_order order,
                 tally_vector *rows);

/* 0 unless the row is all of one function. */
uint32_t report_function_of(const struct session *session, enum dimension by,
                            const struct tally_row *row);

/* Shortens a list by self cost. It drops code that only called others, and keeps the first
 * `most_hot` rows and then counted functions up to `most`. Returns how many more there were. */
size_t report_shorten(const struct profile *profile, enum dimension by, size_t most_hot,
                      size_t most, tally_vector *rows);
