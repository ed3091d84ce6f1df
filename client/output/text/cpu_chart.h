/* CPU use over time, as a chart and as JSON. */
#pragma once

#include "client/output/text/table.h"
#include "query/views/cpu_use.h"

/* `report` is the command line that reads the same session. Both functions suggest it, with the
 * options that select the peak. */
void cpu_chart_write(const struct cpu_use *use, const struct session *session, const char *report,
                     const struct terminal *terminal);

/* Returns a new reference, which is null without steps, or NULL if memory ran out. */
json_t *cpu_chart_to_json(const struct cpu_use *use, const struct session *session,
                          const char *report);
