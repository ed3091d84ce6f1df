/* The modules of interpreted code, which are rows among a session's binaries. A module is a
 * package, or else one script. People edit their own files and load them again, so each version of
 * such a file has a row of its own, which holds that version's text. Readers join the rows of a
 * package. */
#pragma once

#include "daemon/recorder/runtimes/script_runtime.h"

/* How long a file is taken to be unchanged after it has been looked at. */
#define SCRIPT_RECHECK_NS (250 * NS_PER_MS)

/* Set `writer`, and zero the rest. */
struct script_modules {
        struct session_writer *writer;
        struct interner row_keys;
        VECTOR(struct binary_row) rows; /* by the index of the key */
        struct arena strings;

        struct interner file_keys;
        VECTOR(struct known_file) files; /* by the index of the key */
};

struct module_request {
        const struct script_runtime *runtime;
        const struct script_context *context;
        const struct file_view *view; /* the process's, or NULL */
        uint64_t time_ns;             /* of the sample */
        bool may_add;                 /* a file that the process has not named before */
};

/* Gives the row for a place that the runtime has described, as it was at that time. Returns 1, or 0
 * if it would have to be added and may not be, or -ENOMEM. */
int script_modules_find(struct script_modules *modules, const struct module_request *request,
                        struct script_place *place, struct binary_row *out);

void script_modules_free(struct script_modules *modules);
