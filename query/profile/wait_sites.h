/* Reads a stack for what matters to threads: the program's own line on it, and the kind of wait. */
#pragma once

#include "query/profile/profile.h"

/* The innermost location that is not in the C library, a threading runtime or a system header.
 * Failing that it is the innermost script frame's or else the leaf's, and for node 0 it is NULL. */
const struct location_row *wait_site_of_node(const struct session *session, uint32_t node_id);

/* The outermost function that is the program's own, or 0. */
uint32_t wait_site_entry_of_call(const struct profile *profile, uint32_t call);
uint32_t wait_site_entry_of_node(const struct session *session, uint32_t node_id);

/* "lock", "condition", "semaphore", "barrier" or "join" if the stack's last frames say so. */
const char *wait_site_synchronisation(const struct session *session, uint32_t node_id);

/* "pairs.c:83", or the function where there is no line. NULL if memory ran out. */
const char *location_text(const struct session *session, const struct location_row *location,
                          struct arena *arena);

/* The same of a stack's site, or NULL for node 0. */
const char *wait_site_text(const struct session *session, uint32_t node_id, struct arena *arena);

/* Its name, or else "0x5612e0" or "pipe:[4711]". NULL for row 0, and if memory ran out. */
const char *wait_object_text(const struct object_row *object, struct arena *arena);
