/* Which module of one session is which of another. */
#pragma once

#include "query/views/diff/diff.h"

struct module_match {
        uint32_t family;     /* equal, on both sides, for all builds of one program or library */
        const char *name;    /* of the family, on the later side if it is there */
        bool has_same_build; /* on the other side, so that offsets in the two can be compared */
        bool is_on_both_sides;
};

struct module_pairs {
        VECTOR(struct module_match) sides[SIDE_COUNT]; /* by module id */
};

/* Modules pair by name. Of the rest, two pair if they are one build, or share most of their
 * functions' names. `out` starts zeroed. Returns 0 or -ENOMEM. */
int module_pairs_find(const struct session *before, const struct session *after,
                      struct module_pairs *out);
void module_pairs_free(struct module_pairs *pairs);
