/* The part of `hotline diff` that is about wall time. */
#pragma once

#include "client/output/text/table.h"
#include "query/views/diff/path_diff.h"

/* It ends with a blank line. */
int path_diff_write_text(const struct path_diff *diff, const struct short_names *names,
                         const struct terminal *terminal);

/* Sets the keys `critical_path` and `findings`, to null if `diff` is NULL. */
int path_diff_add_to_json(const struct path_diff *diff, json_t *document);
