/* Copies source text into a session: all of a small file, and of a large one the parts that ran. */
#pragma once

#include "lib/base/hashmap.h"
#include "lib/naming/source_search.h"
#include "lib/store/writer.h"

/* A source file, and how much of it the session has. If `row` comes with a guessed path, the text
 * that is found anywhere else replaces what the session has. */
struct source_text {
        struct file_row row;
        bool is_complete;     /* nothing more will be stored: it is all there, or cannot be read */
        uint64_t modified_ns; /* at the first read, or 0; later reads must find the same text */
        uint32_t candidate;   /* after the first read, its place in the search */
        uint32_t rejections;  /* how often a guess was read, and could not be confirmed */
        char *guessed_path;   /* of that candidate, if it is a guess */
        struct hashmap stored_blocks; /* a set; a block is a few consecutive lines */
};

/* The contents of the files that were read last. It saves reading a file again for each of a
 * function's lines. Zero it, and then set `search` if there is one. */
struct source_cache {
        struct source_search search;
        struct hashmap by_file_id;
        size_t bytes;
};

/* Leaves it ready for use, with its search. */
void source_cache_free(struct source_cache *cache);

/* A line that ran, and what decides how much text around it is stored. */
struct source_span {
        const char *function;
        uint32_t function_line; /* where its function begins in the same file, or 0 */
        uint32_t line;
        bool is_inlined; /* an inlined function is probably short, and gets less context */
};

/* Makes sure that the session has the text around the line, back to the top of its function. A file
 * that cannot be read is no failure. */
int source_text_store(struct source_text *text, struct source_cache *cache,
                      struct session_writer *writer, const struct file_opener *opener,
                      uint64_t binary_modified_ns, struct source_span span);

void source_text_free(struct source_text *text);
