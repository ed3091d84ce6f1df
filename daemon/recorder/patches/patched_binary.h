/* A binary that a patcher has asked about: its stubs, and the rows that follow from its counts. */
#pragma once

#include "daemon/recorder/probes/probed_binary.h"
#include "lib/worker/patch_plan.h"

struct patched_binary {
        struct binary *binary;
        uint32_t module;
        struct probed_binary *probed; /* its functions; NULL if it is only a caller */

        bool is_prepared;
        struct patch_plan plan;
        struct binary *stubs; /* NULL if nothing in it is patched */

        bool was_patched; /* in some process */
        bool is_partial;
        bool is_stored_as_partial;
        bool has_stored_refusals;
        u64_vector offsets; /* of its patched functions, whose numbers begin at `first_probe` */
};

void patched_binary_free(struct patched_binary *patched);

/* Once `probed` is planned: makes the file of stubs, and has the tracker know it. */
int patched_binary_prepare(struct patched_binary *patched, struct binaries *binaries);

struct function_calls {
        struct patched_binary *binary;
        uint64_t calls;
        uint64_t stored_calls;
        bool is_stored;
};

/* Writes the counts that have changed, and a row without one for each function that could not be
 * patched. `functions` is by number. One that was never called gets a row only `with_uncalled`. */
int patched_binary_store(struct patched_binary *patched, struct function_calls *functions,
                         bool with_uncalled, const struct count_sink *sink);

/* Returns whether any function could not be patched, and so whether there was a note. */
bool patched_binary_note_refusals(const struct patched_binary *patched,
                                  struct session_writer *writer);
