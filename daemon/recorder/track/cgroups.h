/* Turns the cgroup ids that BPF reports into paths, and paths into units and containers. */
#pragma once

#include <limits.h>

#include "lib/base/hashmap.h"
#include "lib/store/writer.h"

/* Zero it to begin. */
struct cgroups {
        char *mount;            /* of the cgroup2 file system, once it is known */
        struct hashmap row_ids; /* the kernel's id -> the row's id plus one */
};

/* The id of the cgroup's row, which is stored the first time, or 0 if the cgroup has gone. `tid` is
 * a task that was in it a moment ago. */
uint32_t cgroups_find(struct cgroups *cgroups, struct session_writer *writer, uint64_t id,
                      uint32_t tid);

/* Leaves it empty, and ready for another session. */
void cgroups_free(struct cgroups *cgroups);

/* Our own path to a cgroup that may have been opened in another namespace: a string to free, or
 * NULL if it is not in our tree. */
char *cgroup_find_folder(int folder_fd);

/* Each is "" where the path names none. */
struct cgroup_names {
        char unit[NAME_MAX + 1];
        char container[NAME_MAX + 1];
};

struct cgroup_names cgroup_names_of(const char *path);
