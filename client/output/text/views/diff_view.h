/* A comparison of two profiles as text, JSON, CSV or Markdown. */
#pragma once

#include "client/output/text/table.h"
#include "lib/base/numbers.h"
#include "query/views/diff/diff_gate.h"

/* Writes the first `count` rows. */
int diff_write(const struct diff *diff, size_t count, enum output_format format,
               const struct terminal *terminal);

/* The same for a pull request, with the verdict of `gate` unless that is NULL. */
int diff_write_markdown(const struct diff *diff, size_t count, const struct diff_gate *gate,
                        FILE *file);
