/* Turns BPF's counts by return address into the session's counts by caller. Zero it to begin. */
#pragma once

#include "daemon/recorder/probes/probed_binary.h"
#include "daemon/recorder/probes/uprobes.h"
#include "daemon/recorder/track/tracker.h"

struct caller_edge {
        struct call_count_row row; /* as it was stored */
        int64_t settled;           /* the calls of processes that have ended */
        int64_t running;
};

/* An address means what it did when it was first seen, and the tracker soon forgets that. */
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
