/* The ways in which people write a function's name. */
#pragma once

#include "query/profile/profile.h"

/* One of the session's names as text and pictures have it. NULL stays NULL. */
const char *name_as_shown(const struct profile *profile, const char *name);

/* The same for a view of two profiles, in which the names of both must differ. `out` starts zeroed,
 * and needs short_names_free() in any case. Returns 0 or -ENOMEM. */
int name_shorten_both(const struct profile *first, const struct profile *second,
                      struct short_names *out);

/* `solve` is in ns::solve, pkg.solve, ns::solve<int> and solve(double), but not in f<ns::solve>. */
bool name_has_short_form(const char *name, const char *query);

/* The length of `text` without the marks that views put after a name: "dot (inlined) [4]". */
size_t name_length_without_marks(const char *text);

/* Whether some view spells the name so: with its controls escaped, as UTF-8, quoted for a
 * spreadsheet, shortened, or cut to fit a terminal. Returns 1, 0 or -ENOMEM. */
int name_is_printed_as(const struct session *session, const char *name, const char *text);

/* For a body that the compiler made a function of, as in solve._omp_fn.0, the place where the name
 * of the function that holds it ends. NULL for any other name. */
const char *name_outlined_suffix(const char *name);

/* The fewest edits that make `query` a part of `name`, in either case. */
size_t name_edits_into(const char *query, const char *name);
