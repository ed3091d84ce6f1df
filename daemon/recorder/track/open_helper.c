#include "daemon/recorder/track/open_helper.h"

#include <assert.h>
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
#include "lib/base/log.h"
#include "lib/base/priority.h"

/* Sent to the opener with a descriptor of the root folder. The answer is an int: 0 with the file's
 * descriptor, or a negative errno. */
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
        if ((uid_t)setfsuid(-1) != rights->uid || (gid_t)setfsgid(-1) != rights->gid)
                return -EPERM;
        return 0;
}

static int open_requested(const struct open_request *request, int root_fd)
{
        int r = take_rights(&request->rights);
        if (r < 0)
                return r;

        /* The kernel clears the parent-death signal at each change of identity. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);

        _cleanup_close_ int path_fd = file_find_in_root(root_fd, request->path, /* resolve= */ 0);
        if (path_fd < 0)
                return path_fd;

        return file_reopen_regular(path_fd);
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

                /* As fork(), but the child is the recorder's, for it to kill and reap. */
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

/* Returns the PID, which is still to be reaped. */
static pid_t kill_process(struct open_helper_process *process)
{
        pid_t pid = process->pid;

        assert(pid > 0); /* or the signal would go to a whole process group */
        kill(pid, SIGKILL);
        close(process->socket);
        *process = (struct open_helper_process){ 0 };
        return pid;
}

static void stop(struct open_helper_process *process)
{
        if (!process->pid)
                return;

        pid_t pid = kill_process(process);
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

int open_helper_start(struct open_helper *helper)
{
        assert(!helper->spawner.pid);
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();
        _cleanup_close_ int ours = ends[0], theirs = ends[1];

        pid_t pid = fork();
        if (pid < 0)
                return negative_errno();
        if (pid == 0) {
                priority_make_normal();
                run_spawner(theirs);
        }

        helper->spawner = (struct open_helper_process){ pid, take_fd(ours) };
        return 0;
}

/* -EPIPE if the spawner has died. */
static int start_opener(struct open_helper *helper)
{
        if (!helper->spawner.pid) {
                int r = open_helper_start(helper);
                if (r < 0)
                        return r;
        }

        int ends[2];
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
static int try_open(struct open_helper *helper, int root_fd, struct open_request *request,
                    int timeout_ms)
{
        if (!helper->opener.pid) {
                int r = start_opener(helper);
                if (r < 0)
                        return r;
        }

        size_t size = offsetof(struct open_request, path) + strlen(request->path) + 1;
        if (socket_send(helper->opener.socket, &(struct iovec){ request, size }, 1, root_fd) <= 0) {
                stop(&helper->opener);
                return -EPIPE;
        }

        struct pollfd input = { .fd = helper->opener.socket, .events = POLLIN };
        if (TEMP_FAILURE_RETRY(poll(&input, 1, timeout_ms)) <= 0)
                return -ETIMEDOUT;

        _cleanup_close_ int fd = -1;
        int answer = 0;
        if (socket_receive(helper->opener.socket, &answer, sizeof(answer), &fd) <= 0) {
                stop(&helper->opener);
                return -EPIPE;
        }
        if (fd >= 0)
                return take_fd(fd);

        /* The kernel drops a descriptor in transit if we have no room for it. */
        return answer < 0 ? answer : -EMFILE;
}

int open_helper_open(struct open_helper *helper, int root_fd, const struct rights *rights,
                     const char *path, int timeout_ms)
{
        const int most_attempts = 3; /* one for each process that may have died, and one to work */
        struct open_request request = { .rights = *rights };
        if (!memccpy(request.path, path, '\0', sizeof(request.path)))
                return -ENAMETOOLONG;

        for (int i = 0; i < most_attempts; i++) {
                int fd = try_open(helper, root_fd, &request, timeout_ms);
                if (fd != -EPIPE)
                        return fd;

                log_ignored(fd, /* err= */ NULL, "asking hotline-opener for %s", path);
        }
        return -EPIPE;
}

pid_t open_helper_abandon(struct open_helper *helper)
{
        return kill_process(&helper->opener);
}

void open_helper_stop(struct open_helper *helper)
{
        stop(&helper->opener);
        stop(&helper->spawner);
}
