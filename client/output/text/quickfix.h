/* A table as lines of "path:line: text", which editors and terminals follow. */
#pragma once

#include "client/output/text/table.h"

/* Writes the rows that have a `file`, a `line` and some cost. Returns how many those were, or
 * -ENOMEM. */
int quickfix_write(const struct table_data *table, FILE *file);
