/* Turns the names of addresses into a session's rows: each function and file once, and the source
 * text and code bytes of the functions that ran. */
#pragma once

#include "lib/base/interner.h"
#include "lib/naming/source_text.h"
#include "lib/store/writer.h"
#include "lib/worker/reply.h"
#include "lib/worker/worker.h"

/* Zero it, then set the first two fields. */
struct catalog {
        struct session_writer *writer;
        bool stores_source;

        struct interner function_keys;
        u32_vector function_ids;
        struct interner file_keys;
        VECTOR(struct source_text) files;
        struct interner stored_code;
        struct libdeflate_compressor *compressor;
        struct source_cache sources;
        byte_vector key;
};

void catalog_free(struct catalog *catalog);

/* For a session that holds the bytes of the function at this offset already. */
int catalog_remember_code(struct catalog *catalog, uint32_t binary_id, uint64_t file_offset);

/* Stores the locations of a frame that has none. Without any in `names`, the frame is
 * marked as unknown. For a frame with self cost, `subject` gives the files to read text and code
 * from; for any other it is NULL. */
int catalog_name_frame(struct catalog *catalog, const struct binary_row *binary, uint32_t frame_id,
                       const struct address_names *names, const struct worker_subject *subject);

/* The same for a frame with one plain name, or with none if `name` is NULL. */
int catalog_label_frame(struct catalog *catalog, const struct binary_row *binary, uint32_t frame_id,
                        const char *name, uint64_t distinction);
