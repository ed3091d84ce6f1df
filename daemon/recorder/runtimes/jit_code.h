/* The code that processes generate as they run. All that one process made is a binary, whose names
 * come from its runtime. A record of it outlives the process until its last names are in. */
#pragma once

#include "daemon/recorder/track/process.h"
#include "lib/naming/namer.h"

/* Set `writer`, `access` and `namer`, and zero the rest. */
struct jit_code {
        struct session_writer *writer;
        struct file_access *access;
        struct namer *namer;
        VECTOR(struct jit_process *) all;
        struct hashmap running; /* those whose process has not left, by that process's address */
};

/* Gives the binary of the generated code in `mapping`, which `sample` is in. */
int jit_code_find(struct jit_code *code, const struct process *process,
                  const struct mapping *mapping, const struct sample *sample, struct binary **out);

/* Has the process's frames named again, since a runtime may name code late, or only as it ends. */
int jit_code_leave_process(struct jit_code *code, const struct process *process);

/* Forgets the processes that have left, and whose frames all have their names. */
void jit_code_prune(struct jit_code *code);

void jit_code_free(struct jit_code *code);
