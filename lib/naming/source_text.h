/* Copies source text into a session: all of a small file, and of a large one the parts that ran. */
#pragma once

#include "lib/base/hashmap.h"
#include "lib/store/writer.h"
#include "lib/worker/worker.h"

struct source_text {
        struct file_row row;
        bool is_settled;      /* stored whole, or not to be had */
        uint64_t modified_ns; /* at the first read, or 0; later reads must find the same text */
        struct hashmap stored_blocks;
};

/* The files that were read last, since a function's lines are wanted a few at a time. Zero it to
 * begin. */
struct source_cache {
        struct hashmap by_file_id;
        size_t bytes;
};

void source_cache_free(struct source_cache *cache);

struct source_span {
        uint32_t function_line; /* or 0 */
        uint32_t line;
        bool is_inlined; /* and so, most likely, short */
};

/* Makes sure that the session has the text around the line, back to the top of its function. A file
 * that cannot be read is no failure. */
int source_text_store(struct source_text *text, struct source_cache *cache,
                      struct session_writer *writer, const struct file_opener *opener,
                      uint64_t binary_modified_ns, struct source_span span);

void source_text_free(struct source_text *text);
