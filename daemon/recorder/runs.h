/* The runs of a launched command. Each is one held process, with all that descends from it. */
#pragma once

#include "daemon/recorder/track/tracker.h"

struct run {
        uint32_t pid;
        uint64_t start_ns; /* of its exec */
        uint64_t end_ns;   /* of that process, or STILL_RUNNING */
};

/* Zero it to begin. A run's id is its index plus one. */
struct runs {
        VECTOR(struct run) list;
        size_t begun; /* they begin in order, and after a failure the rest never do */
};

int runs_add(struct runs *runs, struct process *held);

/* Needed after each change or sample of a process, and before its row is stored. Gives it its run,
 * and keeps that run's times. */
void runs_notice(struct runs *runs, const struct tracker *tracker, struct process *process,
                 uint64_t time_ns);

void runs_free(struct runs *runs);
