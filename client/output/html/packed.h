/* A long list of numbers, small in a page and quick to read there: LEB128, then zlib, then base64.
 * unpack.js is the other half. Zero it to begin. */
#pragma once

#include <jansson.h>

#include "lib/base/vector.h"

struct packed {
        byte_vector bytes;
        uint64_t previous;
        bool has_failed;
};

/* If memory runs out, packed_finish() says so. */
void packed_add(struct packed *list, uint64_t value);

/* The sign is in the lowest bit. */
void packed_add_signed(struct packed *list, int64_t value);

/* For a list whose neighbours are close: adds the signed difference from the previous value. */
void packed_add_step(struct packed *list, uint64_t value);

/* Frees the list. Returns a new reference to a string, or NULL if memory ran out. */
json_t *packed_finish(struct packed *list);
