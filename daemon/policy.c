#include "daemon/policy.h"

int policy_check_probe(const struct ucred *peer, struct error *err)
{
        if (peer->uid == 0)
                return 0;

        error_format(err, 0, "only root may record");
        return error_remedy(err, -EPERM, "Run it with sudo; the session will still be yours.");
}

/* Root may name any owner, as a client under sudo does. */
int policy_check_start(const struct ucred *peer, _unused_ struct record_request *request,
                       struct error *err)
{
        return policy_check_probe(peer, err);
}

bool policy_may_control(const struct ucred *peer, _unused_ uid_t owner)
{
        return peer->uid == 0;
}
