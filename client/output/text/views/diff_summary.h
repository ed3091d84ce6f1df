/* What a diff says in sentences, whether as text or as Markdown. */
#pragma once

#include "client/output/text/terminal.h"
#include "query/views/diff/diff_gate.h"

struct summary_line {
        enum style style;
        const char *text;
        size_t name_length; /* it begins with this many bytes of a function's or a module's name */
};

/* A zeroed one is empty. */
struct diff_summary {
        VECTOR(struct summary_line) lines;
        bool has_failed; /* memory ran out */
        struct arena arena;
};

/* Each of these appends lines. This one, the wall time, if it is known. */
void diff_summary_add_wall(struct diff_summary *summary, const struct diff *diff);

/* The total, the resolution, and an all-clear for the rows. */
void diff_summary_add_total(struct diff_summary *summary, const struct diff *diff);

/* Why the gate failed, or else each reason not to trust that it passed. */
void diff_summary_add_gate(struct diff_summary *summary, const struct diff *diff,
                           const struct diff_gate *gate);

void diff_summary_free(struct diff_summary *summary);

/* "+15%", "new", "gone", or nothing. */
struct number_text diff_format_growth(const struct diff_row *row);
