/* The functions or the files that a lookup found, each with the cost of its lines or instructions.
 */
#pragma once

#include "query/views/annotate/annotation.h"
#include "query/views/annotate/assembly.h"
#include "query/views/lookup.h"

/* One function, or one file of one module. */
struct annotated_code {
        uint32_t function_id; /* one of these two is 0 */
        uint32_t file_id;
        const struct module *module;

        struct annotation annotation; /* only the one that was asked for is filled in */
        struct assembly assembly;
};

typedef VECTOR(struct annotated_code) annotated_code_vector;

/* For both, `out` starts empty, and needs annotated_code_vector_free() in any case. */
int annotated_code_build_lines(const struct profile *profile, const struct source *source,
                               const struct lookup *lookup, annotated_code_vector *out);
int annotated_code_build_assembly(const struct profile *profile, const struct lookup *lookup,
                                  annotated_code_vector *out, struct error *err);
void annotated_code_vector_free(annotated_code_vector *codes);
