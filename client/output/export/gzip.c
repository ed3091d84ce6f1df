#include <assert.h>

#include "client/output/export/gzip.h"

enum {
        BLOCK_SIZE = 1 << 16,
        GZIP_WINDOW = MAX_WBITS + 16,
        MEMORY_LEVEL = 8
};

int gzip_begin(struct gzip *gzip, byte_vector *out)
{
        gzip->out = out;

        int status = deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW,
                                  MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
        return status == Z_OK ? 0 : -ENOMEM;
}

static int compress_pending(struct gzip *gzip, int flush)
{
        assert(gzip->out);

        gzip->stream.next_in = gzip->pending.items;
        gzip->stream.avail_in = gzip->pending.count;
        do {
                if (vector_reserve(gzip->out, BLOCK_SIZE) < 0)
                        return -ENOMEM;
                gzip->stream.next_out = gzip->out->items + gzip->out->count;
                gzip->stream.avail_out = BLOCK_SIZE;
                deflate(&gzip->stream, flush);
                gzip->out->count += BLOCK_SIZE - gzip->stream.avail_out;
        } while (gzip->stream.avail_out == 0);

        gzip->pending.count = 0;
        return 0;
}

uint8_t *gzip_extend(struct gzip *gzip, size_t size)
{
        if (gzip->pending.count >= BLOCK_SIZE && compress_pending(gzip, Z_NO_FLUSH) < 0)
                return NULL;
        if (vector_reserve(&gzip->pending, size) < 0)
                return NULL;

        gzip->pending.count += size;
        return gzip->pending.items + gzip->pending.count - size;
}

int gzip_finish(struct gzip *gzip)
{
        return compress_pending(gzip, Z_FINISH);
}

void gzip_free(struct gzip *gzip)
{
        deflateEnd(&gzip->stream);
        vector_free(&gzip->pending);
}
