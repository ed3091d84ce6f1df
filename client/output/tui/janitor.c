#include "client/output/tui/janitor.h"

#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/spawn.h"

enum {
        PATIENCE_S = 300,
        POLL_US = 50000
};

static void sweep(const struct store_path *root, uid_t owner)
{
        uint32_t ids[2] = { 0 };

        while (TEMP_FAILURE_RETRY(recv(SPAWN_CHANNEL_FD, ids, sizeof(ids), 0)) > 0)
                continue;

        /* The live file goes once the finished one is in place. */
        uint64_t deadline_ns = now_ns() + PATIENCE_S * NS_PER_S;
        for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
                if (!ids[i])
                        continue;
                while (access(store_file(root, STORE_LIVE, owner, ids[i]).text, F_OK) == 0 &&
                       now_ns() < deadline_ns)
                        usleep(POLL_US);
                unlink(store_file(root, STORE_FINISHED, owner, ids[i]).text);
        }
}

int janitor_start(const struct store_path *root, uid_t owner, struct error *err)
{
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
                return error_errno(err, "cannot start a helper");
        _cleanup_close_ int ours = ends[0];
        _cleanup_close_ int theirs = ends[1];

        pid_t pid = fork();
        if (pid < 0)
                return error_errno(err, "cannot start a helper");
        if (pid > 0)
                return take_fd(ours);

        if (dup2(theirs, SPAWN_CHANNEL_FD) >= 0) {
                spawn_detach_self(SPAWN_CHANNEL_FD + 1);
                sweep(root, owner);
        }
        _exit(EXIT_SUCCESS);
}

void janitor_assign(int janitor, uint32_t id, uint32_t other_id)
{
        send(janitor, (uint32_t[]){ id, other_id }, 2 * sizeof(id), MSG_NOSIGNAL | MSG_DONTWAIT);
}
