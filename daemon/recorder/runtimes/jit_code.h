/* The code that one process generates as it runs, which it may name in /tmp/perf-PID.map. */
#pragma once

#include "daemon/recorder/track/process.h"

struct jit_code {
        struct binary *binary;
        struct shared_view *view;
        uint32_t inner_pid;  /* 0 if the process had gone before it could be read */
        uint64_t started_ns; /* since 1970 */
        bool has_ended;
};

/* Returns NULL if memory ran out. */
struct jit_code *jit_code_new(const struct process *process, uint32_t tid,
                              struct file_access *access);
void jit_code_free(struct jit_code *jit);

/* Gives the binary its newest perf map, if the process has written one by now. */
bool jit_code_open_map(struct jit_code *jit);
