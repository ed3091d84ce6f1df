/* For tests that make files. */
#pragma once

#include <ftw.h>
#include <stdio.h>

#include "lib/base/cleanup.h"

static inline int remove_entry(const char *path, _unused_ const struct stat *status,
                               _unused_ int type, _unused_ struct FTW *place)
{
        return remove(path);
}

static inline void remove_folder(const char *path)
{
        nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
