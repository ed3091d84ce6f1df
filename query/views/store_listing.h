/* A row for each session in the store. */
#pragma once

#include "query/session/session_list.h"

struct store_listing_row {
        uint32_t id;
        const char *path;
        uint64_t bytes; /* on disk, or NOT_MEASURED */

        /* If the session cannot be read, `problem` says why, and the rest is zero. */
        const char *problem;
        const char *name; /* or NULL */
        const char *state;
        const char *target;
        uint64_t started_ns;
        uint64_t covered_ns;
        uint64_t samples; /* of the first event */
        size_t parts;     /* 0 unless it is a series */
};

struct store_listing {
        VECTOR(struct store_listing_row) rows; /* oldest first */
        struct arena arena;
};

/* `is_everyones` is as in `struct session_list`. `out` starts zeroed, and needs
 * store_listing_free() in any case. */
int store_listing_read(bool is_everyones, struct store_listing *out, struct error *err);
void store_listing_free(struct store_listing *listing);
