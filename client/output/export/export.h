/* The formats that other tools read. Each takes its numbers from the profile. */
#pragma once

#include "query/profile/profile.h"
#include "query/views/diff/comparison.h"

/* In each of these, a failed write shows when the file is closed. */
int export_folded(const struct profile *profile, FILE *file, struct error *err);
int export_pprof(const struct profile *profile, FILE *file, struct error *err);
int export_callgrind(const struct profile *profile, FILE *file, struct error *err);
int export_flamegraph(const struct profile *profile, FILE *file, struct error *err);

/* The threads of a session that was recorded with --threads; -ENODATA for any other. */
int export_trace(const struct profile *profile, FILE *file, struct error *err);

/* The call graph. The last two run Graphviz, and write nothing if that fails. */
int export_dot(const struct profile *profile, FILE *file, struct error *err);
int export_svg(const struct profile *profile, FILE *file, struct error *err);
int export_pdf(const struct profile *profile, FILE *file, struct error *err);

/* Both sides in one picture, coloured by what changed. */
int export_differential_flamegraph(const struct comparison *comparison, FILE *file,
                                   struct error *err);

enum pprof_label {
        PPROF_HOST,
        PPROF_UNIT,
        PPROF_CONTAINER,
        PPROF_PROCESS,
        PPROF_LABEL_COUNT
};

struct pprof_labels {
        const char *values[PPROF_LABEL_COUNT]; /* NULL leaves one out */
};

struct pprof_excerpt {
        const struct pprof_labels *labels_of_thread;
        uint64_t from_ns; /* since 1970 */
        uint64_t until_ns;
        size_t most_frames; /* of a deeper stack the innermost are kept, under [truncated] */

        /* These two are results. */
        size_t stack_count;
        size_t plain_size; /* before gzip */
};

/* Appends a profile for a server that stores them. It has no PIDs, and no comments, which could
 * hold a command's arguments. With no `excerpt`, it appends what export_pprof() would write. */
int export_pprof_excerpt(const struct profile *profile, struct pprof_excerpt *excerpt,
                         byte_vector *out, struct error *err);
