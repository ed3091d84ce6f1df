/* Function names at a length that people can read. A name first loses what its language leaves out
 * too, such as std::allocator, then its template arguments from the innermost on, and only then
 * some of its scope. An ellipsis stands for what was lost in the last two ways. */
#pragma once

#include "lib/base/interner.h"

/* The short forms of a set of names. No two are the same: where they would be, each keeps more of
 * its arguments, or else ends in a hash of its whole name, as in "solve<…> #a3f2".
 * Zero it, add every name, and settle it. */
struct short_names {
        struct interner names;   /* only those that may get shorter */
        string_vector shortened; /* by the index of the name */
        struct arena arena;
};

/* These two return 0 or -ENOMEM. */
int short_names_add(struct short_names *set, const char *name);
int short_names_settle(struct short_names *set);

/* Returns `name` itself if it stays as it is, is not in the set, or is NULL. */
const char *short_names_find(const struct short_names *set, const char *name);
void short_names_free(struct short_names *set);

/* The function's own name, with its arguments and without its scope: a pointer into `name`. */
const char *short_name_last_part(const char *name);

/* Shortens printable text further, to at most `width` columns, which is at least 1. The last part
 * is the last to be cut. `with_hash` tells it from another that comes out the same. Returns a
 * string to free, or NULL. */
char *short_name_fit(const char *name, size_t width, bool with_hash);

/* Whether `text` can have come from a function's name, or from its short form, in any of those
 * ways. Returns 1, 0 or -ENOMEM. */
int short_name_stands_for(const char *text, const char *name, const char *shortened);
