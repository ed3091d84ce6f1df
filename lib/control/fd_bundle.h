/* Carries more descriptors than one message can. A bundle is a socket in which they wait. */
#pragma once

#include "lib/base/vector.h"

/* The kernel's SCM_MAX_FD. */
enum {
        MOST_FDS_IN_MESSAGE = 253
};

typedef VECTOR(int) fd_vector;

/* Closes the descriptors, and frees the vector. */
void fd_vector_close(fd_vector *fds);

/* To the hard limit. The usual soft one is 1024, and it holds for descriptors in a bundle too. */
void raise_descriptor_limit(void);

/* Returns the bundle's descriptor. The caller keeps `fds`. */
int fd_bundle_pack(const fd_vector *fds);

/* Appends the descriptors, which are the caller's to close, also after a failure. It never waits,
 * so `bundle` may come from anyone. -E2BIG if there would be more than `limit`. */
int fd_bundle_unpack(int bundle, size_t limit, fd_vector *fds);
