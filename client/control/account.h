/* The user that --user names. */
#pragma once

#include <pwd.h>

#include "lib/base/error.h"

/* Finds a user by name or number, for root alone. `*out` lasts until the next look-up of a user. */
int account_find(const char *name, const struct passwd **out, struct error *err);

/* Gives this process the user's ids, groups and home, for good. Returns 0 or a negative errno. */
int account_enter(const struct passwd *user);
