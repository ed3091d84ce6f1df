/* A comparison of two profiles as text, JSON or CSV. */
#pragma once

#include "client/output/text/table.h"
#include "lib/base/numbers.h"
#include "query/views/diff.h"

/* Writes the first `count` rows. */
int diff_write(const struct diff *diff, size_t count, enum output_format format,
               const struct terminal *terminal);
