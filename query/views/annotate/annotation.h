/* The lines of a function or a file, with what each cost. */
#pragma once

#include "query/profile/tally.h"
#include "query/session/source.h"

struct annotated_line {
        uint32_t file_id; /* 0, with line 0, for cost that has no line */
        uint32_t line;
        const char *text; /* or NULL */
        struct cost self;
        struct cost total;

        /* NULL if it was not counted. Where several functions have it, the one that ran it most. */
        const struct line_count *count;
        uint64_t executions; /* in all of them */
        bool is_lower_bound;
};

struct annotation {
        /* By file and line: those with cost or counts, and the text around them. */
        VECTOR(struct annotated_line) lines;
        struct cost self;
};

/* One of `function_id` and `file_id` is 0. `out` starts zeroed. */
int annotation_build(const struct profile *profile, const struct source *source,
                     uint32_t function_id, uint32_t file_id, struct annotation *out);

/* Finds up to `most` of the lines that ran most often, and returns how many. */
size_t annotation_most_run(const struct annotation *annotation, const struct annotated_line **out,
                           size_t most);
void annotation_free(struct annotation *annotation);
