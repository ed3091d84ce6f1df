/* Who may do what, and how much. Every such decision is made here, from the credentials of the
 * socket's peer. docs/reference/security.md gives the reasons. */
#pragma once

#include "daemon/manager/peer.h"
#include "daemon/settings.h"
#include "lib/control/request.h"

/* Whether the peer may have one more, beside the `count` that they have. */
int policy_check_connections(const struct settings *settings, const struct peer *peer, size_t count,
                             struct error *err);
int policy_check_recordings(const struct settings *settings, const struct peer *peer, size_t count,
                            struct error *err);

/* Whether the peer may record the whole machine, or any cgroup. */
int policy_check_machine(const struct settings *settings, const struct peer *peer,
                         struct error *err);

/* Whether the peer may record the process of a pidfd: -EPERM if not, and -ESRCH if it has gone. */
int policy_check_process(const struct peer *peer, int fd, struct error *err);

/* Allows or refuses a recording. It also settles the owner, the privilege and the limits in the
 * request, whatever the client put there. */
int policy_check_start(const struct settings *settings, const struct peer *peer,
                       struct record_request *request, struct error *err);

/* Whether the peer may pause, resume and stop a recording of `owner`. */
bool policy_may_control(const struct peer *peer, uid_t owner);
