/* What /proc says of a task. It may end at any moment, so every call can fail. */
#pragma once

#include "daemon/recorder/capture/stream.h"
#include "daemon/recorder/track/file_view.h"

enum {
        TASK_NAME_SIZE = 64
};

struct task_status {
        char name[TASK_NAME_SIZE];
        bool is_zombie;
        uint32_t parent_pid;
        uint32_t inner_pid; /* of its process, in that process's own namespace */
};

int procfs_read_status(uint32_t tid, struct task_status *out);

struct process_memory {
        uint64_t own_bytes;  /* resident, and not of a file: RssAnon and RssShmem */
        uint64_t peak_bytes; /* the highest that its whole RSS has been */
};

/* -ESRCH also for a process that is exiting. */
int procfs_read_memory(uint32_t pid, struct process_memory *out);

/* As `own_bytes`, with each page divided among the processes that have it. It takes far longer. */
int procfs_read_memory_share(uint32_t pid, uint64_t *bytes);

/* When the process started, in nanoseconds since 1970, rounded down to a tick. */
int procfs_read_start_time(uint32_t pid, uint64_t *out);

struct listed_mapping {
        struct mapped_range range;
        const char *path; /* as the process itself would give it */
        bool is_executable;
};

/* Calls `visit` for each executable mapping. For anonymous memory between two mappings of one file,
 * `surrounding` is the first of those; otherwise it is NULL. Stops at the first result that is not
 * 0, and returns it. */
int procfs_read_mappings(uint32_t tid,
                         int (*visit)(void *context, const struct listed_mapping *mapping,
                                      const struct listed_mapping *surrounding),
                         void *context);

/* Whether the text is in the process's arguments or environment. */
bool procfs_was_started_with(uint32_t tid, const char *text);

/* A file view that several processes and binaries hold. */
struct shared_view {
        struct file_view view;
        /* Keeps the mount namespace alive after its last process. Without its mounts, a path would
         * lead to the files that they had covered. */
        int namespace_fd;
        unsigned references;
};

/* Points `*view`, which may be NULL, at the task's current root and rights. */
int shared_view_update(struct shared_view **view, uint32_t tid, struct file_access *access);

/* The same root, with other rights. NULL if that fails. */
struct shared_view *shared_view_with_rights(const struct shared_view *view,
                                            const struct rights *rights);

/* The same for a user whose groups are not known, and who so gets the rights of no group. */
struct shared_view *shared_view_as_user(const struct shared_view *view, uid_t uid);

/* Both accept NULL. */
struct shared_view *shared_view_hold(struct shared_view *view);
void shared_view_release(struct shared_view *view);
