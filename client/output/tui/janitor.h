/* Removes the sessions of a live view that was killed outright. The daemon ends a recording whose
 * client has gone, but keeps it. */
#pragma once

#include "lib/store/layout.h"

/* Starts a process that waits for ours to end. Returns the descriptor to tell it things by, or a
 * negative errno. */
int janitor_start(const struct store_path *root, uid_t owner, struct error *err);

/* The sessions to remove, in place of any before. An id may be 0. */
void janitor_assign(int janitor, uint32_t id, uint32_t other_id);
