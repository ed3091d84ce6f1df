/* A runtime is what stands behind code that is in no file, such as a JIT compiler. Each is one
 * small module that recognises its own binary, says what a walk needs to know, and finds the names
 * of its frames. runtime.c lists them. Interpreters, whose frames are not native ones, have
 * script_runtime.h. */
#pragma once

#include "daemon/recorder/track/file_view.h"
#include "lib/unwind/unwind_tables.h"
#include "lib/worker/worker_protocol.h"

/* How a walk leaves a frame of one process's generated code. It is published to BPF with the
 * process's mappings. */
struct runtime_unwinding {
        enum unwind_code code;
        const char *note; /* for the session, once such code is sampled; or NULL */
};

/* What tells one process's file of names from another's. */
struct runtime_process {
        const struct file_view *view;
        uint32_t inner_pid;  /* in its own namespace */
        uint64_t started_ns; /* since 1970 */
};

struct runtime {
        /* Whether a process that maps the binary at `path` has this runtime. */
        bool (*recognises)(const char *path);

        /* Runs as the thread `tid` maps that binary. */
        struct runtime_unwinding (*inspect)(uint32_t tid);

        /* Opens the file in which the process names its code, as that file is now. Returns the
         * descriptor or a negative errno. The worker reads it in `names_format`. */
        int (*open_names)(const struct runtime_process *process);
        enum binary_format names_format;
};

extern const struct runtime jvm_runtime;

/* Any other program that generates code. It is taken to keep frame pointers and a perf map. */
extern const struct runtime perf_map_runtime;

/* The runtime of one process. A fork inherits it, and an exec starts again. */
struct runtime_choice {
        const struct runtime *runtime;
        struct runtime_unwinding unwinding;
};

struct runtime_choice runtime_choose_default(void);

/* Changes the choice if some runtime recognises the binary that `tid` has just mapped. */
void runtime_notice_binary(struct runtime_choice *choice, const char *path, uint32_t tid);
