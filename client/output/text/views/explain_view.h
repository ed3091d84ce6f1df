/* `hotline explain`. */
#pragma once

#include "client/output/text/table.h"
#include "query/views/explain/explain.h"

struct explain_view {
        const struct profile *profile;
        const struct explanation *explanation;
        const char *choices; /* what follows each command, such as " -s before"; may be "" */
};

int explain_view_write(const struct explain_view *view, enum output_format format,
                       const struct terminal *terminal);

/* The line of a closing summary, and a blank one. It writes nothing without a finding. */
void explain_view_write_first(const struct explain_view *view, const struct terminal *terminal);

/* The keys `findings`, `looked_at` and `not_seen`. Returns NULL if memory ran out. */
json_t *explain_view_to_json(const struct explain_view *view);
