/* Forks, execs, exits and mappings, from a perf ring on each CPU. The rings are merged by time, so
 * a cause always comes out before its effect. */
#pragma once

#include "daemon/recorder/capture/stream.h"
#include "lib/base/vector.h"

struct sideband_ring {
        int fd;
        struct perf_event_mmap_page *header; /* NULL while it is closed */
        size_t size;
};

int sideband_ring_open(struct sideband_ring *ring, uint32_t cpu, size_t size);
void sideband_ring_close(struct sideband_ring *ring);

/* The kernel stopped or restarted a sampling event that overflowed too often. */
struct throttling {
        uint64_t event_id;
        uint64_t time_ns;
        uint32_t cpu;
        bool is_throttled;
};

struct sideband_record {
        uint64_t time_ns;
        size_t offset;
        uint32_t size;
        uint32_t cpu;
};

/* Records that have been taken from the rings and not yet emitted. Zero it to begin. */
struct sideband {
        byte_vector bytes;
        VECTOR(struct sideband_record) records;
        uint64_t lost; /* the number that the kernel has dropped so far */
};

struct sideband_sink {
        int (*change)(void *context, const struct change *change);
        void (*throttling)(void *context, const struct throttling *throttling);
        void *context;
};

/* Empties one ring. */
int sideband_collect(struct sideband *sideband, struct sideband_ring *ring, uint32_t cpu);

/* Emits the records up to `until_ns`, which is a time before the rings were last collected. */
int sideband_emit(struct sideband *sideband, uint64_t until_ns, const struct sideband_sink *sink);

void sideband_free(struct sideband *sideband);
