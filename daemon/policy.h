/* Who may do what. Every decision is made here, from the credentials of the socket's peer. */
#pragma once

#include <sys/socket.h>

#include "lib/control/request.h"

/* Allows or refuses a recording, and settles who will own its session. */
int policy_check_start(const struct ucred *peer, struct record_request *request, struct error *err);

/* Whether the peer may try out the kernel, as `hotline doctor` does. */
int policy_check_probe(const struct ucred *peer, struct error *err);

/* Whether the peer may pause, resume and stop a recording of `owner`. */
bool policy_may_control(const struct ucred *peer, uid_t owner);
