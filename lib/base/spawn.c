#include "lib/base/spawn.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "config.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/priority.h"
#include "lib/base/text.h"

int spawn_find_program(const char *name, char **path, struct error *err)
{
        char own_folder[PATH_MAX] = "";
        if (readlink("/proc/self/exe", own_folder, sizeof(own_folder) - 1) > 0)
                own_folder[text_basename(own_folder) - own_folder - 1] = '\0';

        const char *folders[] = { own_folder, HOTLINE_SBINDIR, HOTLINE_LIBEXECDIR };
        for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
                _cleanup_free_ char *candidate = text_format("%s/%s", folders[i], name);
                if (!candidate)
                        return error_no_memory(err);
                if (access(candidate, X_OK) == 0) {
                        *path = take_pointer(candidate);
                        return 0;
                }
        }

        error_format(err, 0, "cannot find %s in %s", name, own_folder);
        return error_remedy(err, -ENOENT, "Keep the files of one build together, or install them.");
}

static void redirect_to_null_up_to(int last_fd)
{
        int null = open("/dev/null", O_RDWR);
        if (null < 0) {
                log_ignored(negative_errno(), NULL, "opening /dev/null");
                return;
        }

        for (int fd = 0; fd <= last_fd; fd++)
                dup2(null, fd);
        if (null > last_fd)
                close(null);
}

void spawn_detach_self(int first_closed_fd)
{
        setsid();
        redirect_to_null_up_to(STDERR_FILENO);
        close_range(first_closed_fd, ~0U, 0);
        if (chdir("/") < 0)
                _exit(EXIT_FAILURE);
}

static _Noreturn void exec_in_child(const char *path, const char *const argv[], int channel_fd,
                                    enum spawn_flags flags)
{
        if (dup2(channel_fd, SPAWN_CHANNEL_FD) < 0 || fcntl(SPAWN_CHANNEL_FD, F_SETFD, 0) < 0)
                _exit(EXIT_FAILURE);

        if (flags & SPAWN_DETACHED) {
                spawn_detach_self(SPAWN_CHANNEL_FD + 1);
                if (fork() != 0)
                        _exit(EXIT_SUCCESS);
        } else {
                /* Ctrl-C is for the parent, which ends its children in good order. */
                setpgid(0, 0);
                redirect_to_null_up_to(STDOUT_FILENO);
                close_range(SPAWN_CHANNEL_FD + 1, ~0U, 0);
        }

        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        signal(SIGCHLD, SIG_DFL);

        if (flags & SPAWN_NORMAL_PRIORITY)
                priority_make_normal();

        char *empty[] = { log_is_enabled() ? "HOTLINE_LOG=debug" : NULL, NULL };
        execve(path, (char *const *)argv, flags & SPAWN_EMPTY_ENVIRONMENT ? empty : environ);
        _exit(EXIT_FAILURE);
}

pid_t spawn(const char *path, const char *const argv[], int channel_fd, enum spawn_flags flags,
            struct error *err)
{
        pid_t pid = fork();
        if (pid < 0)
                return error_errno(err, "cannot start %s", argv[0]);
        if (pid == 0)
                exec_in_child(path, argv, channel_fd, flags);
        if (!(flags & SPAWN_DETACHED))
                return pid;

        /* This is the child that forked the program, and then ended. */
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
        return 0;
}

int process_fd_open(pid_t pid)
{
        int fd = (int)syscall(SYS_pidfd_open, pid, 0);
        return fd < 0 ? negative_errno() : fd;
}

pid_t process_fd_pid(int pidfd)
{
        _cleanup_free_ char *info = NULL;
        int r = file_read(&info, /* size= */ NULL, "/proc/self/fdinfo/%d", pidfd);
        if (r < 0)
                return r;

        const char *line = strstr(info, "\nPid:");
        if (!line)
                return -EBADF;

        long pid = strtol(line + strlen("\nPid:"), NULL, 10);
        return pid > 0 ? (pid_t)pid : -ESRCH;
}
