/* Finds the samples in which a thread was spinning: waiting without leaving its CPU. */
#pragma once

#include "query/profile/profile.h"

/* Fills an empty vector with a flag for each of the profile's calls. A stack spins if it passes
 * through a function that is known to, or that `more` matches, or if its leaf is in a small loop
 * around a spin hint, such as x86's `pause`. `more` may be NULL. */
int spin_find(const struct profile *profile, const regex_t *more, byte_vector *is_spinning,
              struct error *err);
