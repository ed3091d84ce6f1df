/* Puts uprobes on the markers of the agent. They are on its file, so they are there in a process
 * from its first instruction, also after a fork or an exec. No other file is touched. */
#pragma once

#include <bpf/libbpf.h>

#include "lib/base/error.h"
#include "lib/base/vector.h"

typedef VECTOR(struct bpf_link *) agent_link_vector;

struct agent_programs {
        const struct bpf_program *on_allocation;
        const struct bpf_program *on_marker;
};

/* The agent is the one that was installed with this program. `client_inode` is that of the file
 * which the client will preload, and has to be the same. Appends to `links`, even if it then fails.
 */
int agent_probes_attach(struct agent_programs programs, uint64_t client_inode,
                        agent_link_vector *links, struct error *err);

void agent_probes_detach(agent_link_vector *links);
