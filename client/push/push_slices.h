/* Cuts one session into the profiles that are sent. Each is a run of its sample rows, in order of
 * time. */
#pragma once

#include "client/push/labels.h"
#include "client/push/server.h"

struct push_slices {
        struct filter everything;
        struct profile *profile;
        struct session_labels labels;
        uint64_t length_ns;
};

/* `slices` starts zeroed, must not move, and needs push_slices_free() in any case. */
int push_slices_build(struct push_slices *slices, const struct session *session,
                      const struct given_labels *labels, uint64_t length_ns, struct error *err);
void push_slices_free(struct push_slices *slices);

/* The number of rows before a time since 1970. */
uint64_t push_slices_rows_before(const struct push_slices *slices, uint64_t time_ns);

struct push_slice {
        struct upload upload;
        uint64_t end; /* the first row that is not in it */
        uint64_t samples;
        size_t plain_size; /* before gzip */
};

/* Takes rows from `first`, as far as `end`, the end of their slice of time or `most_bytes` before
 * gzip allow, but at least one. `out` starts zeroed, and needs push_slice_free() in any case. */
int push_slices_cut(const struct push_slices *slices, uint64_t first, uint64_t end,
                    size_t most_bytes, struct push_slice *out, struct error *err);
void push_slice_free(struct push_slice *slice);
