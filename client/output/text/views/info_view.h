/* How a session was recorded and how far to trust it, as text, JSON or CSV. */
#pragma once

#include "client/output/text/table.h"
#include "query/views/cpu_use.h"

struct info_view {
        const struct profile *profile;
        const struct cpu_use *cpu_use;
        const char *report_command; /* the command line that reads the same samples */
};

/* CSV has only the events. */
int info_view_write(const struct info_view *view, enum output_format format,
                    const struct terminal *terminal);
