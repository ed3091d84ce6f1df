/* Parses and validates a worker's replies. They are untrusted, because a hostile file may have
 * taken the worker over. */
#pragma once

#include "lib/base/cursor.h"
#include "lib/worker/worker_protocol.h"

/* The strings in these structs point into the reply, and are "" where unknown. */
struct binary_facts {
        enum binary_detail detail;
        const char *build_id;
        const char *problem;
        struct segment segments[SEGMENT_LIMIT];
        size_t segment_count;
};

struct source_location {
        const char *name; /* "" for a function that is known only by its bounds */
        const char *symbol;
        const char *aliases; /* as in struct function_row; may also be NULL */
        const char *function_file;
        const char *file;
        uint64_t distinction; /* as in struct location_head */
        uint32_t function_line;
        uint32_t line;
        bool is_folded; /* these two are as in struct function_row */
        uint32_t build_flags;
        uint32_t file_binary_id; /* never from a worker: `file` is of this binary, and not the
                                    frame's */
};

struct address_names {
        uint64_t code_offset; /* of the function around the address, if code_size is not 0 */
        uint32_t code_size;
        size_t location_count;
        struct source_location locations[INLINE_DEPTH_LIMIT]; /* innermost first */
};

/* Each reads the next part of a reply, and returns false if it is malformed. */
bool reply_read_facts(struct cursor *reply, struct binary_facts *out);
bool reply_read_names(struct cursor *reply, struct address_names *out);

/* Fills an empty vector with the offsets of the lines, and then those of the targets. */
bool reply_read_outline(struct cursor *reply, u64_vector *offsets, size_t *line_count);

/* The unwind table of one page of a binary. */
struct reply_rows {
        VECTOR(struct unwind_rule) rules;
        VECTOR(struct unwind_row) rows;
};

/* Replaces what `out` holds. After success it has at least one row, the rows ascend from offset
 * 0, and each refers to a valid rule. */
bool reply_read_rows(struct cursor *reply, struct reply_rows *out);
void reply_rows_free(struct reply_rows *page);
