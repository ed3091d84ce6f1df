/* What `hotline memory` writes. */
#pragma once

#include "client/output/text/table.h"
#include "query/session/source.h"
#include "query/views/memory_use.h"

struct memory_view {
        const struct memory_use *use;
        const struct source *source;

        /* For each ranking in text. Its first line is shown whatever its share. */
        size_t most_lines;
        double least_pct;
};

int memory_view_write(const struct memory_view *view, enum output_format format,
                      const struct terminal *terminal);
