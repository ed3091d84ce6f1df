/* Turns the names of addresses into a session's rows: each function and file once, and the source
 * text and code bytes of the functions that ran. */
#pragma once

#include "lib/base/interner.h"
#include "lib/naming/source_text.h"
#include "lib/store/writer.h"
#include "lib/worker/reply.h"
#include "lib/worker/worker.h"

/* Zero it, then set `writer` and `stores_source`, and `sources.search` if there is one. */
struct catalog {
        struct session_writer *writer;
        bool stores_source;

        struct interner function_keys;
        u32_vector function_ids; /* by the index of the key */
        struct interner file_keys;
        VECTOR(struct source_text) files; /* by the index of the key */
        struct interner stored_code;      /* a binary's id and a function's file offset */
        struct libdeflate_compressor *compressor;
        struct source_cache sources;
        byte_vector key; /* scratch space */
};

void catalog_free(struct catalog *catalog);

/* Notes that the session already has the code of the function at this offset, so that it is not
 * stored a second time. */
int catalog_remember_code(struct catalog *catalog, uint32_t binary_id, uint64_t file_offset);

/* Stores the locations of a frame that has none yet. If `names` has no location, the frame is
 * marked as unknown. Source text and code are read from the files of `subject`, which is NULL for a
 * frame that needs neither. The binary and the frame must be in the session already. */
int catalog_name_frame(struct catalog *catalog, const struct binary_row *binary, uint32_t frame_id,
                       const struct address_names *names, const struct worker_subject *subject);

/* For a frame that has only called others: stores the text of its lines that are the user's own,
 * since those are what a summary points to. */
int catalog_store_own_source(struct catalog *catalog, const struct binary_row *binary,
                             const struct address_names *names,
                             const struct worker_subject *subject);

/* Gives a frame one location with just a function's name, or marks it as unknown if `name` is NULL.
 * Functions of one name are kept apart if their `distinction` differs. */
int catalog_label_frame(struct catalog *catalog, const struct binary_row *binary, uint32_t frame_id,
                        const char *name, uint64_t distinction);
