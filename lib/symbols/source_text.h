/* Copies source text into a session: all of a small file, and of a large one the parts that ran. */
#pragma once

#include "lib/base/hashmap.h"
#include "lib/store/writer.h"
#include "lib/symbols/worker.h"

struct source_text {
        struct file_row row;
        bool is_settled;      /* stored whole, or not to be had */
        uint64_t modified_ns; /* at the first read, or 0; later reads must find the same text */
        struct hashmap stored_blocks;
};

/* Makes sure that the session has the text around `line`, back to `function_line` where that is
 * not 0. A file that cannot be read is no failure. */
int source_text_store(struct source_text *text, struct session_writer *writer,
                      const struct file_opener *opener, uint64_t binary_modified_ns,
                      uint32_t function_line, uint32_t line);

void source_text_free(struct source_text *text);
