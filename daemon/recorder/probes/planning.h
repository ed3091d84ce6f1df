/* Asks a worker, once for each binary, where its probes or its patches go, and keeps the total
 * within the recording's limits. */
#pragma once

#include "daemon/recorder/probes/probed_binary.h"
#include "lib/control/request.h"

/* Set the fields down to `next_probe`, and zero the rest. Patches need neither `states` nor
 * `most_probes`, and `next_probe` numbers their functions. */
struct planning {
        const struct record_request *request;
        struct session_writer *writer;
        struct worker *worker;
        struct probe_state *states;
        uint32_t most_probes;
        uint32_t next_probe;

        VECTOR(struct probed_binary *) binaries; /* those that are planned come first */
        size_t planned_count;
        bool is_asking; /* the worker has the request for the first binary that is not planned */
        struct hashmap by_binary;
        struct hashmap by_probe;
        uint64_t function_count;
        uint64_t probe_count;
        bool has_found_names;
        uint64_t matched_branches; /* of the patterns, in any binary */
        size_t remarks;
        uid_t last_user; /* whose binary the worker has last read */
};

/* Frees the worker too. */
void planning_free(struct planning *planning);

/* An ordinary user must not even slow a process once it has gained privilege. */
bool planning_may_count_in(const struct planning *planning, const struct process *process);

/* Finds the binary's entry, or queues a new one. Sets `*out` to NULL for what cannot be probed. */
int planning_want(struct planning *planning, struct binary *binary, struct probed_binary **out);

/* Takes the plans that are ready, or with `wait` all of them. Fails with -E2BIG if one is over a
 * limit: that binary is then left alone, and the work can go on. */
int planning_work(struct planning *planning, bool wait, struct error *err);

/* At the end: notes the branches of the patterns that match nothing, or nothing but inlined code.
 */
int planning_note_unmatched(struct planning *planning);
