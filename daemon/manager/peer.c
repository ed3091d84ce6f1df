#include "daemon/manager/peer.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>

#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/socket.h>

int peer_read(int socket, struct peer *out)
{
        _cleanup_vector_ u32_vector groups = { 0 };
        struct ucred credentials;
        socklen_t size = sizeof(credentials);

        if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
                return negative_errno();

        /* A buffer that is too small is answered with the size that is needed. */
        for (size = 0; getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.items, &size) < 0;) {
                if (errno != ERANGE)
                        return negative_errno();
                if (vector_extend_to(&groups, size / sizeof(gid_t)) < 0)
                        return -ENOMEM;
        }

        *out = (struct peer){ .uid = credentials.uid, .gid = credentials.gid, .groups = groups };
        groups = (u32_vector){ 0 };
        return 0;
}

int peer_of_user(uid_t uid, gid_t group, struct peer *out)
{
        const struct passwd *user = uid == 0 ? NULL : getpwuid(uid);
        int count = NGROUPS_MAX;

        *out = (struct peer){ .uid = uid, .gid = user ? user->pw_gid : group };
        if (!user)
                return 0;
        if (vector_reserve(&out->groups, count) < 0)
                return -ENOMEM;

        if (getgrouplist(user->pw_name, user->pw_gid, out->groups.items, &count) >= 0)
                out->groups.count = count;
        return 0;
}

void peer_free(struct peer *peer)
{
        vector_free(&peer->groups);
}

bool peer_is_in_group(const struct peer *peer, gid_t group)
{
        return peer->gid == group || u32_vector_has(&peer->groups, group);
}

/* The kernel applies PTRACE_MODE_READ to whoever reads a thread's `exe` link. A thread that has
 * exited has no such link, and no memory that could be dumpable or not, so it is passed over. */
static int read_program_link(pid_t pid)
{
        char path[NAME_MAX + 8], target;

        snprintf(path, sizeof(path), "/proc/%d/task", pid);
        _cleanup_(closedirp) DIR *threads = opendir(path);
        if (!threads)
                return errno == ENOENT ? -EACCES : negative_errno(); /* hidepid hides it so */

        for (const struct dirent *thread; (thread = readdir(threads));) {
                if (thread->d_name[0] == '.')
                        continue;

                snprintf(path, sizeof(path), "%s/exe", thread->d_name);
                if (readlinkat(dirfd(threads), path, &target, 1) >= 0)
                        return 0;
                if (errno != ENOENT && errno != ESRCH)
                        return negative_errno();
        }
        return -ESRCH;
}

int peer_may_inspect(const struct peer *peer, pid_t pid)
{
        const gid_t own_group = getegid();

        /* Leaving effective uid 0 is what sheds the capabilities. The real and saved ids stay, so
         * the peer can neither signal nor trace us meanwhile. */
        if (prctl(PR_GET_SECUREBITS) & SECBIT_NO_SETUID_FIXUP)
                return -EOPNOTSUPP;

        int r;
        if (setegid(peer->gid) < 0 || seteuid(peer->uid) < 0)
                r = negative_errno();
        else
                r = read_program_link(pid);

        if (seteuid(0) < 0 || setegid(own_group) < 0)
                abort();
        return r == -EPERM ? -EACCES : r;
}
