/* Finds out which interpreters each process has loaded, and tells BPF how to read them. */
#pragma once

#include "daemon/recorder/track/process.h"

/* Set `worker` and `catalog`, and `port` before the first call. Zero the rest. */
struct interpreters {
        struct worker *worker;
        const struct catalog *catalog; /* its session gets the notes */
        struct script_port port;
        struct interner layouts;      /* a key's index is its slot in BPF */
        struct hashmap slots_by_user; /* how many each has taken */
        struct hashmap homes;         /* of the processes that BPF has an entry for, by PID */
};

/* Brings `process->interpreters` up to date with its mappings. The worker is asked about each
 * binary once. */
int interpreters_examine(struct interpreters *interpreters, struct process *process);

/* The process's $HOME, which is read while it is still there, or "". */
const char *interpreters_home(const struct interpreters *interpreters, uint32_t pid);

/* Removes BPF's entry for a PID whose process has gone. */
void interpreters_withdraw(struct interpreters *interpreters, uint32_t pid);

void interpreters_free(struct interpreters *interpreters);
