/* A comparison of two profiles as text, JSON or CSV. */
#pragma once

#include "client/output/text/table.h"
#include "lib/base/numbers.h"
#include "query/views/diff.h"

/* Writes the first `count` rows. */
int diff_write(const struct diff *diff, size_t count, enum output_format format,
               const struct terminal *terminal);

/* An amount in the diff's unit: 1.25 s, 45.0% or 5.52 M. */
struct number_text diff_format_amount(const struct diff *diff, double amount);
