/* This process's limit on open files. Libraries report reaching it as all kinds of failure, so it
 * is checked before they are called. */
#pragma once

#include "lib/base/error.h"

enum {
        /* Files that are kept open leave this many descriptors for the work of the moment. */
        SPARE_DESCRIPTORS = 24
};

/* Fails with -EMFILE unless `count` more descriptors can be opened. `who` needs them. */
int descriptor_limit_check(const char *who, size_t count, struct error *err);

/* Whether a descriptor that has just been opened is one of the spare ones. */
bool descriptor_is_spare(int fd);
