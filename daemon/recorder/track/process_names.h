/* The names that BPF has seen a process have, by the ids with which samples refer to them. A zeroed
 * table is empty. */
#pragma once

#include "lib/base/hashmap.h"

struct process_names {
        uint64_t used_ns;  /* when they were last reported or sampled */
        const char *title; /* the first string of its arguments, or "" if that is not read */
        char leader_name[];
};

struct process_names_table {
        struct hashmap by_id;
        struct process_names *latest; /* or NULL */
};

int process_names_add(struct process_names_table *table, uint64_t id, const char *leader_name,
                      const char *title, uint64_t time_ns);

/* Returns NULL for id 0. The latest names stand in for those whose report is still on its way. */
const struct process_names *process_names_find(struct process_names_table *table, uint64_t id,
                                               uint64_t time_ns);

/* Forgets all but the latest of the names that were last used before `time_ns`. */
int process_names_prune(struct process_names_table *table, uint64_t time_ns);

void process_names_free(struct process_names_table *table);
