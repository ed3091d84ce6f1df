/* Turns what a person names into the descriptors that the daemon takes. Zero it to begin. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"
#include "lib/control/fd_bundle.h"

struct targets {
        fd_vector fds;
        u32_vector pids;
        const char *description;
        const char *first_described; /* the part of it that names the first few processes */
        const char *note;            /* what was left out, or NULL */
        size_t left_out_children;
        struct arena arena;
};

void targets_free(struct targets *targets);

/* "PID|NAME[,...]". A name stands for every process that has it. */
int targets_add_processes(struct targets *targets, const char *list, struct error *err);

/* `name` may be NULL, to take it from the process. */
int targets_add_pid(struct targets *targets, uint32_t pid, const char *name, struct error *err);

/* Sets the note if the processes have descendants that are not among them. */
int targets_note_descendants(struct targets *targets, struct error *err);

/* A path on the cgroup2 file system, or one from its root as /proc/PID/cgroup gives it. */
int targets_add_cgroup(struct targets *targets, const char *path, struct error *err);

int targets_add_unit(struct targets *targets, const char *unit, struct error *err);
