/* Asks this machine's package manager where a binary's debug information is to be had. */
#pragma once

#include "lib/store/rows.h"

/* The name of the package to install, such as "libstdc++6-dbgsym": a string to free. NULL unless
 * the very file that was recorded is here, and belongs to a package of dpkg's or rpm's. */
char *debug_package_find(const struct binary_row *binary);
