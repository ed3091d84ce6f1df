#include "daemon/recorder/track/open_helper.h"

#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/fd_passing.h"
#include "lib/base/file.h"

/* Comes with the root's descriptor. The answer is 0 with the file's, or a negative errno. */
struct open_request {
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

static int open_requested(const struct open_request *request, int root_fd)
{
        int r = take_rights(&request->rights);
        if (r < 0)
                return r;

        /* A change of identity clears this. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _cleanup_close_ int path_fd = file_find_in_root(root_fd, request->path, 0);
        return path_fd < 0 ? path_fd : file_reopen_regular(path_fd);
}

static _Noreturn void run_opener(int socket)
{
        for (;;) {
                struct open_request request;
                _cleanup_close_ int root_fd = -1;
                if (socket_receive(socket, &request, sizeof(request), &root_fd) < 0)
                        _exit(EXIT_SUCCESS);

                _cleanup_close_ int fd = open_requested(&request, root_fd);
                int answer = MIN(fd, 0);
                socket_send(socket, &(struct iovec){ &answer, sizeof(answer) }, 1, fd);
        }
}

/* A request brings the socket for a new opener. The answer is its PID, or a negative errno. */
static _Noreturn void run_spawner(int socket)
{
        prctl(PR_SET_NAME, "hotline-opener");
        if (socket > 0)
                close_range(0, socket - 1, 0);
        close_range(socket + 1, ~0U, 0);

        for (;;) {
                pid_t pid;
                _cleanup_close_ int opener_socket = -1;
                if (socket_receive(socket, &pid, sizeof(pid), &opener_socket) < 0)
                        _exit(EXIT_SUCCESS);

                /* A fork whose child is the recorder's to kill and reap. */
                pid = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL);
                if (pid == 0) {
                        close(socket);
                        run_opener(opener_socket);
                }
                if (pid < 0)
                        pid = negative_errno();
                socket_send(socket, &(struct iovec){ &pid, sizeof(pid) }, 1, -1);
        }
}

static pid_t dismiss(struct open_helper_process *process)
{
        pid_t pid = process->pid;

        kill(pid, SIGKILL);
        close(process->socket);
        *process = (struct open_helper_process){ 0 };
        return pid;
}

static void stop(struct open_helper_process *process)
{
        if (process->pid)
                TEMP_FAILURE_RETRY(waitpid(dismiss(process), NULL, 0));
}

int open_helper_start(struct open_helper *helper)
{
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();
        _cleanup_close_ int ours = ends[0], theirs = ends[1];

        pid_t pid = fork();
        if (pid < 0)
                return negative_errno();
        if (pid == 0)
                run_spawner(theirs);

        helper->spawner = (struct open_helper_process){ pid, take_fd(ours) };
        return 0;
}

/* -EPIPE if the spawner has died. */
static int start_opener(struct open_helper *helper)
{
        int r = helper->spawner.pid ? 0 : open_helper_start(helper), ends[2];
        if (r < 0)
                return r;
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();
        _cleanup_close_ int ours = ends[0], theirs = ends[1], none = -1;

        pid_t pid = 0;
        struct iovec request = { &pid, sizeof(pid) };
        if (socket_send(helper->spawner.socket, &request, 1, theirs) < 0 ||
            socket_receive(helper->spawner.socket, &pid, sizeof(pid), &none) < 0) {
                stop(&helper->spawner);
                return -EPIPE;
        }
        if (pid < 0)
                return pid;

        helper->opener = (struct open_helper_process){ pid, take_fd(ours) };
        return 0;
}

/* -EPIPE if the opener or the spawner has died. */
static int ask(struct open_helper *helper, int root_fd, struct open_request *request,
               int timeout_ms)
{
        int answer = helper->opener.pid ? 0 : start_opener(helper);
        if (answer < 0)
                return answer;

        struct iovec message = { request,
                                 offsetof(struct open_request, path) + strlen(request->path) + 1 };
        struct pollfd input = { .fd = helper->opener.socket, .events = POLLIN };
        _cleanup_close_ int fd = -1;

        if (socket_send(input.fd, &message, 1, root_fd) > 0) {
                if (TEMP_FAILURE_RETRY(poll(&input, 1, timeout_ms)) <= 0)
                        return -ETIMEDOUT;
                if (socket_receive(input.fd, &answer, sizeof(answer), &fd) > 0)
                        return fd >= 0 ? take_fd(fd) : answer ?: -EMFILE;
        }
        stop(&helper->opener);
        return -EPIPE;
}

int open_helper_open(struct open_helper *helper, int root_fd, const struct rights *rights,
                     const char *path, int timeout_ms)
{
        const int most_attempts = 3; /* one for each process that may have died, and one to work */
        struct open_request request = { .rights = *rights };
        if (!memccpy(request.path, path, '\0', sizeof(request.path)))
                return -ENAMETOOLONG;

        int r = -EPIPE;
        for (int i = 0; i < most_attempts && r == -EPIPE; i++)
                r = ask(helper, root_fd, &request, timeout_ms);
        return r;
}

pid_t open_helper_abandon(struct open_helper *helper)
{
        return dismiss(&helper->opener);
}

void open_helper_stop(struct open_helper *helper)
{
        stop(&helper->opener);
        stop(&helper->spawner);
}
