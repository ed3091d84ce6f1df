/* Who is at the other end of a socket, as the kernel saw them when they connected. */
#pragma once

#include "lib/base/vector.h"

struct peer {
        uid_t uid;
        gid_t gid;
        u32_vector groups;
};

int peer_read(int socket, struct peer *out);

/* A user who is not connected, with the groups that they would have on logging in. `group` stands
 * for those of a user whom the system does not know by name. */
int peer_of_user(uid_t uid, gid_t group, struct peer *out);

void peer_free(struct peer *peer);

bool peer_is_in_group(const struct peer *peer, gid_t group);

/* Has the kernel apply its PTRACE_MODE_READ rule to a process with the peer's ids and no
 * capabilities. Returns 0, -EACCES, or -ESRCH if the process has no thread left that runs. */
int peer_may_inspect(const struct peer *peer, pid_t pid);
