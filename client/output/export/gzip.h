/* Compresses many small writes into one gzip stream in memory. */
#pragma once

#include <zlib.h>

#include "lib/base/vector.h"

struct gzip {
        z_stream stream;
        byte_vector pending;
        byte_vector *out;
};

/* `gzip` starts zeroed, and needs gzip_free() in any case. These two return 0 or -ENOMEM. */
int gzip_begin(struct gzip *gzip, byte_vector *out);
int gzip_finish(struct gzip *gzip);

/* Returns room for the next `size` bytes, to be filled before the next call, or NULL. */
uint8_t *gzip_extend(struct gzip *gzip, size_t size);

void gzip_free(struct gzip *gzip);
