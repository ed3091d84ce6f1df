/* The columns of the flat profile. */
#pragma once

#include "client/output/text/table.h"
#include "query/session/source.h"
#include "query/views/report.h"

struct report_layout {
        enum dimension by;
        enum report_order order;
        const struct source *source; /* for BY_LINE */
};

/* Fills an empty table with the first `count` rows. */
void report_table_fill(struct table_data *table, const struct profile *profile,
                       const struct report_layout *layout, const tally_vector *rows, size_t count);
