/* Why the critical path had to wait for a CPU. */
#pragma once

#include "query/views/threads/critical_path.h"

/* The first four add up to the path's runnable time. */
struct cpu_waits {
        uint64_t throttled_ns;  /* its cgroup had used up its quota */
        uint64_t own_ns;        /* other threads of the target had the CPU */
        uint64_t brief_ns;      /* no longer than an idle CPU may take to wake up */
        uint64_t other_work_ns; /* the rest */
        bool may_be_quota;      /* the session does not tell throttling from other work */
};

int cpu_waits_find(const struct timeline *timeline, const struct critical_path *path,
                   struct cpu_waits *out, struct error *err);
