/* Annotated source or assembly as text, JSON or CSV. */
#pragma once

#include "client/output/text/table.h"
#include "query/views/annotate/annotated_code.h"

struct annotate_view {
        const struct profile *profile;
        const struct source *source;
        const annotated_code_vector *codes;
};

int annotate_view_write_lines(const struct annotate_view *view, enum output_format format,
                              const struct terminal *terminal);
int annotate_view_write_assembly(const struct annotate_view *view, enum output_format format,
                                 const struct terminal *terminal);
