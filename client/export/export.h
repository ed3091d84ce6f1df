/* The formats that other tools read. Each takes its numbers from the profile. */
#pragma once

#include "client/analysis/profile.h"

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

/* Both profiles in one flame graph, with stacks matched by their functions' names and coloured by
 * their change. It compares absolute costs, or with `normalize` shares. */
int export_differential_flamegraph(const struct profile *before, const struct profile *after,
                                   bool normalize, FILE *file, struct error *err);

/* Appends what export_pprof() would write. */
int export_pprof_to_memory(const struct profile *profile, byte_vector *out, struct error *err);
