/* The columns of exact counts. A count that may fall short has "≥" before it in text. */
#pragma once

#include "client/output/text/table.h"
#include "query/profile/counted.h"

/* For text; null if it is NOT_MEASURED. Unlike a number, 0 is never hidden. */
struct cell count_cell(struct table_data *table, uint64_t count, bool is_lower_bound);

/* The number of calls, and self and total time per call. `function_id` is 0 in a row that is not
 * one function, and `total` is NULL in a session without stacks. */
void table_put_calls(struct table_data *table, const struct profile *profile, uint32_t function_id,
                     const struct cost *self, const struct cost *total);

void table_put_executions(struct table_data *table, uint64_t executions, bool is_lower_bound);

/* `line` may be NULL. In CSV it is "TAKEN/EXECUTIONS" for each branch. */
void table_put_branches(struct table_data *table, const struct session *session,
                        const struct line_count *line);

/* Turns the column `branches` into lists of objects, in the result of table_to_json(). Changes
 * `rows` in place, and returns it. */
json_t *branches_to_json(json_t *rows);
