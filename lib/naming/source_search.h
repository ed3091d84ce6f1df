/* Where a source file may be, besides at the path that debug information gives. That path is of no
 * use after -ffile-prefix-map or -trimpath, or once the source has moved. */
#pragma once

#include "lib/base/arena.h"
#include "lib/worker/worker.h"

/* A zeroed search tries only the path itself. */
struct source_search {
        const string_vector *folders; /* that the user named, or NULL */
        const char *working_folder;   /* or NULL */

        /* Opens files in `folders` as the user, where the binary's own opener cannot. Its `open`
         * may be NULL. */
        struct file_opener user_opener;
};

struct source_candidate {
        const char *path;
        const struct file_opener *opener;
        bool is_guess; /* it may be another file of the same name */
};

struct source_candidates {
        VECTOR(struct source_candidate) all; /* the likeliest first */
        struct arena paths;
};

/* `out` starts zeroed. `opener` is the binary's. The same arguments give the same list. */
int source_search_list(const struct source_search *search, const struct file_opener *opener,
                       const char *path, struct source_candidates *out);
void source_candidates_free(struct source_candidates *candidates);

/* Whether a file's lines declare the function at about `line`, which confirms a guess. */
bool source_declares(char *const *lines, size_t line_count, const char *function, uint32_t line);
