/* The alternatives of a regular expression, so that one which matches nothing can be reported. This
 * only reads text, and compiles nothing. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/vector.h"

/* A set of branches fits in 64 bits. Those beyond are not listed. */
enum {
        MOST_BRANCHES = 64
};

struct pattern_branch {
        const char *text;     /* as it was typed: "scan" in '^(parse|scan)$' */
        const char *narrowed; /* the whole pattern without its siblings: '^(scan)$' */
        uint64_t ancestors;   /* the bits of the branches that it is inside */
};

/* Zero it to begin. */
struct pattern_branches {
        VECTOR(struct pattern_branch) list;
        struct arena strings;
};

/* Lists the branches of --count and then of --count-lines, either of which may be NULL. A pattern
 * without alternatives is one branch. Returns 0 or -ENOMEM. */
int pattern_branches_find(struct pattern_branches *branches, const char *calls, const char *lines);
void pattern_branches_free(struct pattern_branches *branches);
