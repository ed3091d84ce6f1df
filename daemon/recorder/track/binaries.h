/* The files that hold the targets' code. Each is opened as soon as it is mapped, and is known by
 * its device, inode, size and time: not by its path, which may soon name another file, and not by
 * its build id, which anyone can forge. A zeroed set is empty. */
#pragma once

#include "daemon/recorder/track/procfs.h"
#include "lib/naming/namer.h"
#include "lib/worker/interpreter.h"

struct binary {
        struct namer_binary named; /* its row has no id until it is first sampled */
        struct shared_view *view;
        uint64_t first_mapped_ns;
        uint64_t inode_generation; /* 0 until a mapping has told it */
        bool is_mapped;            /* as the tracker last found */
        bool is_agent;             /* our own, whose frames are not shown */
        bool is_patcher;           /* likewise */

        /* Both are NULL unless it is a file of stubs. */
        const struct patch_plan *stubs_plan;
        struct binary *stubs_owner; /* whose functions lead to them */

        /* The offsets in the file between which some process has its code in anonymous memory. */
        uint64_t copied_start;
        uint64_t copied_end; /* 0 if none has */

        struct hashmap frames; /* for stacks/frames.c */

        /* For stacks/unwind_rows.c. */
        uint64_t rows_edition;
        uint32_t first_page;
        uint32_t page_count;
        uint32_t rows_failure_count;
        uint64_t rows_retry_ns; /* no page is asked for before then; 0 if that has passed */

        /* For runtimes/interpreters.c. */
        bool is_examined;
        struct interpreter *interpreter; /* or NULL */
};

/* `path` may be NULL. Returns NULL if memory ran out. */
struct binary *binary_new(enum binary_kind kind, const char *name, const char *path);
void binary_free(struct binary *binary);

/* Gives the binary its file, which it then owns, and the view through which its debug files and
 * sources are opened. `view` may be NULL. It must not have another file already. */
void binary_attach(struct binary *binary, int fd, struct shared_view *view);

struct binaries {
        struct interner identities; /* a key's index is its binary's in `all` */
        VECTOR(struct binary *) all;
        struct hashmap by_inode; /* the binary that was last opened for a device and an inode */
        struct hashmap stubs;    /* by inode. They are not in `all`, and not ours */
        size_t open_count;
        struct file_access access;
};

/* Finds the binary behind a CHANGE_MAP, or sets `*out` to NULL for generated code. `*view` is the
 * process's last known view, and is brought up to date if it is needed. */
int binaries_find(struct binaries *binaries, const struct change *map, struct shared_view **view,
                  struct binary **out);

/* Makes the binary that mappings of the file of stubs `fd` will have. It takes over `fd`, even if
 * it fails. The result is the caller's, and it and `plan` must outlast the last sample. */
int binaries_add_stubs(struct binaries *binaries, int fd, struct binary *owner,
                       const struct patch_plan *plan, struct binary **out);

/* Closes the files whose `is_mapped` is false. */
void binaries_close_unmapped(struct binaries *binaries);

/* Frees the binaries whose `is_mapped` is false, and has the others stored and named afresh. A new
 * binary may then have the key of an old one, so every worker has to be replaced. After a failure
 * the set can only be freed. */
int binaries_forget_rows(struct binaries *binaries);

void binaries_free(struct binaries *binaries);
