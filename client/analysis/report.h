/* The flat profile. */
#pragma once

#include "client/analysis/tally.h"

/* "process,module". */
int report_parse_dimensions(const char *text, enum dimension *out, struct error *err);

enum report_order {
        ORDER_BY_SELF,
        ORDER_BY_TOTAL
};

/* Fills an empty vector, hottest first. By process alone, it has the processes without samples too.
 */
int report_build(const struct profile *profile, enum dimension by, enum report_order order,
                 tally_vector *rows);
