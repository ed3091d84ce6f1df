#include "daemon/track/courier.h"

#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/file.h"
#include "lib/base/socket.h"

/* Comes with the root's descriptor. The answer is 0 with the file's, or a negative errno. */
struct errand {
        struct rights rights;
        char path[PATH_MAX];
};

static int take_rights(const struct rights *rights)
{
        if (geteuid() != 0)
                return 0;
        if (setgroups(rights->group_count, rights->groups) < 0)
                return negative_errno();
        setfsgid(rights->gid);
        setfsuid(rights->uid);

        /* These calls report no failure. An invalid id reads the current one back. */
        return (uid_t)setfsuid(-1) == rights->uid && (gid_t)setfsgid(-1) == rights->gid ? 0
                                                                                        : -EPERM;
}

static int run_errand(const struct errand *errand, int root_fd)
{
        int r = take_rights(&errand->rights);
        if (r < 0)
                return r;

        /* A change of identity clears this. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _cleanup_close_ int path_fd = file_find_in_root(root_fd, errand->path, 0);
        return path_fd < 0 ? path_fd : file_reopen_regular(path_fd);
}

static _Noreturn void serve(int socket)
{
        prctl(PR_SET_NAME, "hotline-courier");
        if (socket > 0)
                close_range(0, socket - 1, 0);
        close_range(socket + 1, ~0U, 0);

        for (;;) {
                struct errand errand;
                _cleanup_close_ int root_fd = -1;
                if (socket_receive(socket, &errand, sizeof(errand), &root_fd) < 0)
                        _exit(EXIT_SUCCESS);

                _cleanup_close_ int fd = run_errand(&errand, root_fd);
                int answer = MIN(fd, 0);
                socket_send(socket, &(struct iovec){ &answer, sizeof(answer) }, 1, fd);
        }
}

int courier_start(struct courier *courier)
{
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();
        _cleanup_close_ int ours = ends[0], theirs = ends[1];

        pid_t pid = fork();
        if (pid < 0)
                return negative_errno();
        if (pid == 0)
                serve(theirs);

        *courier = (struct courier){ pid, take_fd(ours) };
        return 0;
}

/* -EPIPE if the courier has died. */
static int ask(struct courier *courier, int root_fd, struct errand *errand, int timeout_ms)
{
        int answer = courier->pid ? 0 : courier_start(courier);
        if (answer < 0)
                return answer;

        struct iovec request = { errand, offsetof(struct errand, path) + strlen(errand->path) + 1 };
        struct pollfd input = { .fd = courier->socket, .events = POLLIN };
        _cleanup_close_ int fd = -1;

        if (socket_send(courier->socket, &request, 1, root_fd) > 0) {
                if (TEMP_FAILURE_RETRY(poll(&input, 1, timeout_ms)) <= 0)
                        return -ETIMEDOUT;
                if (socket_receive(courier->socket, &answer, sizeof(answer), &fd) > 0)
                        return fd >= 0 ? take_fd(fd) : answer ?: -EMFILE;
        }
        courier_stop(courier);
        return -EPIPE;
}

int courier_fetch(struct courier *courier, int root_fd, const struct rights *rights,
                  const char *path, int timeout_ms)
{
        struct errand errand = { .rights = *rights };
        if (!memccpy(errand.path, path, '\0', sizeof(errand.path)))
                return -ENAMETOOLONG;

        int r = ask(courier, root_fd, &errand, timeout_ms);
        return r == -EPIPE ? ask(courier, root_fd, &errand, timeout_ms) : r;
}

pid_t courier_abandon(struct courier *courier)
{
        pid_t pid = courier->pid;

        kill(pid, SIGKILL);
        close(courier->socket);
        *courier = (struct courier){ 0 };
        return pid;
}

void courier_stop(struct courier *courier)
{
        if (courier->pid)
                TEMP_FAILURE_RETRY(waitpid(courier_abandon(courier), NULL, 0));
}
