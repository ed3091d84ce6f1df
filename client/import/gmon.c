#include "client/import/gmon.h"

#include "lib/base/cursor.h"

enum {
        TAG_HISTOGRAM,
        TAG_ARC,
        TAG_BLOCKS
};

enum {
        VERSION = 1,
        SPARE_SIZE = 12,
        RATE_AND_UNIT_SIZE = 20
};

static const char cookie[] = { 'g', 'm', 'o', 'n' };

bool gmon_is(const void *data, size_t size)
{
        return size >= sizeof(cookie) && memcmp(data, cookie, sizeof(cookie)) == 0;
}

void gmon_free(struct gmon *gmon)
{
        vector_free(&gmon->arcs);
}

static int read_record(struct cursor *cursor, struct gmon *out)
{
        struct gmon_arc arc;

        switch (cursor_value(cursor, uint8_t)) {
        case TAG_HISTOGRAM:
                cursor_take(cursor, sizeof(uint64_t));
                out->end_of_code = cursor_value(cursor, uint64_t);
                cursor_take(cursor,
                            cursor_value(cursor, uint32_t) * sizeof(uint16_t) + RATE_AND_UNIT_SIZE);
                return 0;
        case TAG_ARC:
                arc.from = cursor_value(cursor, uint64_t);
                arc.to = cursor_value(cursor, uint64_t);
                arc.calls = cursor_value(cursor, uint32_t);
                return vector_push(&out->arcs, arc);
        case TAG_BLOCKS:
                cursor_take(cursor, cursor_value(cursor, uint32_t) * (2 * sizeof(uint64_t)));
                return 0;
        default:
                return -EBADMSG;
        }
}

int gmon_parse(const char *name, const void *data, size_t size, struct gmon *out, struct error *err)
{
        const char *again = "Run the program again, and let it exit by itself.";
        struct cursor cursor = cursor_over(data, size);

        cursor_take(&cursor, sizeof(cookie));
        uint32_t version = cursor_value(&cursor, uint32_t);
        if (cursor_take(&cursor, SPARE_SIZE) && version != VERSION)
                return error_set(
                        err, -EBADMSG,
                        "%s is of an unknown version, or from a machine of the other byte order",
                        name);

        while (cursor_has_more(&cursor)) {
                size_t position = size - cursor.remaining;
                int r = read_record(&cursor, out);
                if (r == -ENOMEM)
                        return error_no_memory(err);
                if (r < 0) {
                        error_format(err, 0, "%s is damaged at byte %zu, or from a 32-bit program",
                                     name, position);
                        return error_remedy(err, r, "%s", again);
                }
        }

        if (cursor.failed) {
                error_format(err, 0, "%s is truncated", name);
                return error_remedy(err, -EBADMSG, "%s", again);
        }
        if (out->arcs.count == 0) {
                error_format(err, 0, "%s has no calls", name);
                return error_remedy(err, -ENODATA,
                                    "Compile with -pg as well as linking with it; -O0 or "
                                    "-fno-inline keeps the calls.");
        }
        return 0;
}
