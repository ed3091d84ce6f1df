/* A diff as a differential flame graph. */
#pragma once

#include "query/views/diff/diff.h"

/* The earlier profile is scaled as the diff's rows are. */
int diff_flamegraph_write(const struct diff *diff, FILE *file, struct error *err);
