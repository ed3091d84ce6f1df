#include "query/session/caller.h"

#include "lib/base/log.h"
#include "lib/base/parse.h"

struct caller caller_get(void)
{
        const char *uid_text = getenv("SUDO_UID"), *gid_text = getenv("SUDO_GID");
        uint64_t uid, gid = getegid();

        if (geteuid() != 0 || !uid_text || parse_unsigned(uid_text, UINT32_MAX - 1, &uid) < 0)
                return (struct caller){ geteuid(), getegid() };
        if (gid_text) {
                int r = parse_unsigned(gid_text, UINT32_MAX - 1, &gid);
                log_ignored(r, /* err= */ NULL, "reading SUDO_GID");
        }
        return (struct caller){ uid, gid };
}
