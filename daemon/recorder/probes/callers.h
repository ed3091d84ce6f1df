/* Turns BPF's counts by return address into the session's counts by caller. Zero it to begin. */
#pragma once

#include "daemon/recorder/probes/probed_binary.h"
#include "daemon/recorder/probes/uprobes.h"
#include "daemon/recorder/track/tracker.h"

struct caller_edge {
        struct call_count_row row; /* as it was stored */
        int64_t settled;           /* the calls of processes that have ended */
        int64_t running;           /* those of the others, while BPF's map is being read */
};

/* The edge of each key in BPF's map. A return address is resolved once, against the mappings at its
 * first call, because the tracker soon forgets those. */
struct known_keys {
        struct interner keys;
        u32_vector edges;
};

struct callers {
        struct interner edge_keys;
        VECTOR(struct caller_edge) edges;
        struct known_keys known;
};

struct caller_context {
        struct uprobes *uprobes;
        struct tracker *tracker;
        const struct count_sink *sink;
        const struct hashmap *binary_of_probe;
        const struct hashmap *probed_pids; /* the entries of any other process are final */
};

/* Needed before the tracker retires what ended since the last call. */
int callers_store(struct callers *callers, const struct caller_context *context);
void callers_free(struct callers *callers);
