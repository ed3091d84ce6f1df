/* Which files came with the system, a toolchain or a package manager, going by their paths alone.
 * Any other file is taken to be the user's. */
#pragma once

#include "lib/base/cleanup.h"

/* A program or a shared library. */
bool installed_has_binary(const char *path);

/* A source file or a script. The path is as its binary or its interpreter gives it, and so may be
 * relative, or of the machine on which a package was built. */
bool installed_has_source(const char *path);

/* The form of the rules here, for others of their kind. `rules` are parted by spaces. In a rule, a
 * star stands for any text, a question mark for any one character, and a tilde for a space. The
 * first that matches all of `text` decides: true, or false if it begins with an exclamation mark.
 */
bool installed_rules_match(const char *rules, const char *text);
