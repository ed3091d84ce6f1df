/* Follows a cgroup by its path. systemd removes a unit's cgroup when the unit stops or restarts,
 * and to the kernel the one that it makes next is another. */
#pragma once

#include "daemon/recorder/capture/notes.h"
#include "lib/control/request.h"

struct cgroup_watch;

/* Begins with the request's descriptor. A series that is resumed has none, and its cgroup may not
 * exist yet. The arguments must outlive the watch. */
int cgroup_watch_new(const struct record_request *request, struct notes *notes,
                     struct cgroup_watch **out, struct error *err);
void cgroup_watch_free(struct cgroup_watch *watch);
DEFINE_CLEANUP(struct cgroup_watch *, cgroup_watch_free)

/* The cgroup's folder, or -1 while there is none. */
int cgroup_watch_folder_fd(const struct cgroup_watch *watch);

/* Readable when an update is due. -1 if the kernel would not give one. */
int cgroup_watch_poll_fd(const struct cgroup_watch *watch);

/* Returns true if there is a new folder. It is also needed several times a second, since a cgroup's
 * CPU time goes with it. `sampled_ns`, the CPU time that all samples so far stand for, makes up for
 * what it used after the last call. */
bool cgroup_watch_update(struct cgroup_watch *watch, uint64_t sampled_ns);

/* A running total of the CPU time of each cgroup that has been followed, or NOT_MEASURED. */
uint64_t cgroup_watch_usage_ns(const struct cgroup_watch *watch);

/* Appends the processes that are in the cgroup, or in one below it. Returns 0 or -ENOMEM. */
int cgroup_watch_list_processes(const struct cgroup_watch *watch, u32_vector *pids);
