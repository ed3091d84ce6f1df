/* The modules of interpreted code, each of which is a row among a session's binaries. A module is a
 * package, or else one script. A script is known by its contents, so one that is edited between two
 * runs is two modules, each with its own text. */
#pragma once

#include "daemon/recorder/runtimes/script_runtime.h"

/* Set `writer`, and zero the rest. */
struct script_modules {
        struct session_writer *writer;
        struct interner keys;
        VECTOR(struct binary_row) rows; /* by the index of the key */
        struct arena strings;
};

/* Gives the index of the module of a place that the runtime has described. `view` is the process's,
 * and may be NULL. */
int script_modules_find(struct script_modules *modules, const struct script_runtime *runtime,
                        const struct script_context *context, const struct file_view *view,
                        struct script_place *place, uint32_t *out);

void script_modules_free(struct script_modules *modules);
