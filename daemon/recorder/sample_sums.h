/* The samples since the last flush, summed by everything but their count and weight. */
#pragma once

#include "lib/base/interner.h"
#include "lib/store/writer.h"

/* Zero it to begin. */
struct sample_sums {
        struct interner keys;
        VECTOR(struct sample_row) rows; /* by the index of their keys */
};

int sample_sums_add(struct sample_sums *sums, const struct sample_row *row);

/* Writes the rows, and begins again with none. */
void sample_sums_flush(struct sample_sums *sums, struct session_writer *writer);

void sample_sums_free(struct sample_sums *sums);
